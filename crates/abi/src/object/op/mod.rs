//! Reduction operators.

mod predefined;

use rmpi::abi_support::Operator;

use crate::prelude::*;

pub enum Reduction {
    Predefined,
    Custom { function: UserOperator, is_commutative: bool },
}

macro_rules! by_handle {
    ($($name:ident)*) => {{
        let mut table = [None; 32];
        $(
            static $name: Object<Reduction> =
                Object::predefined(crate::prelude::$name, Reduction::Predefined);
            table[crate::prelude::$name.place()] = Some(&$name);
        )*
        table
    }};
}

static PREDEFINED: [Option<&Object<Reduction>>; 32] =
    by_handle!(SUM MIN MAX PROD BAND BOR BXOR LAND LOR LXOR MINLOC MAXLOC REPLACE NO_OP);

impl Kind for Reduction {
    const NULL: Op = OP_NULL;
    const NOUN: &str = "operator";
    const CLASS: i32 = ERR_OP;

    #[inline]
    fn predefined(handle: Op) -> Option<&'static Object<Self>> {
        *PREDEFINED.get(handle.place())?
    }
}

impl Reduction {
    pub fn create(function: Option<UserOperator>, commute: i32, op: Out<Op>) -> Result<()> {
        let Some(function) = function else {
            return fail!(ERR_ARG, "the operator's function is null");
        };
        op.set(Handle::new(Self::Custom { function, is_commutative: commute != 0 }))
    }
}

impl Op {
    /// The same as [`on`](Self::on), if this is predefined and has been used on such values before.
    #[inline]
    pub fn used_on(self, datatype: &Type) -> Option<&'static Operator> {
        Reduction::predefined(self).and_then(|_| predefined::remembered(self, datatype))
    }

    /// What combines packed buffers of `datatype`.
    #[inline(always)]
    pub fn on(self, datatype: Datatype) -> Result<Operator> {
        let datatype = datatype.get()?;
        match &**self.get()? {
            Reduction::Predefined => predefined::operator(self, datatype),
            Reduction::Custom { function, is_commutative } => {
                Ok(custom(function.clone(), *is_commutative, datatype.share()))
            }
        }
    }
}

fn custom(function: UserOperator, is_commutative: bool, datatype: Ref<Type>) -> Operator {
    let element_bytes = datatype.map.bytes.max(1) as usize;
    let prepend =
        move |left: &[u8], right: &mut [u8]| function.apply_packed(&datatype, left, right);
    Operator::custom(element_bytes, is_commutative, prepend)
}
