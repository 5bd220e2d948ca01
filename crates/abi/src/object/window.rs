//! Windows: the core's, with their attributes, names, hints and error handlers.

use std::sync::OnceLock;

use rmpi::abi_support::Label;
use rmpi::abi_support::window::{self, Change, Kernel, Storage};
use rmpi::abi_support::{Operator, Ticket, Tickets};

use super::request::{Activity, Completion, CompletionMode, Flight};
use crate::prelude::*;

/// Sets the codes of C's operators apart from those of a Rust program's.
const C_CODE: u32 = 1 << 31;
/// Sets those on x86-64's `long double` apart, so that a target with another format knows none.
const X87_CODE: u32 = 1 << 30;
const DATATYPES: usize = 256;
const OPERATORS: usize = 32;

pub struct Window {
    pub core: window::Window,
    /// The session that it derives from.
    pub session: Option<Ref<SessionState>>,
    pub handler: HandlerSlot,
    pub attributes: Attributes,
    pub name: Name,
    pub hints: Hints,
    /// The values of the predefined attributes, to which programs get pointers.
    pub base: Address,
    pub size: Aint,
    pub disp_unit: i32,
    pub flavor: i32,
    /// Its parts follow each other, so that even an empty one has an address.
    pub is_contiguous: bool,
}

impl Kind for Window {
    const NULL: Win = WIN_NULL;
    const NOUN: &str = "window";
    const CLASS: i32 = ERR_WIN;

    fn handler(&self) -> Option<&HandlerSlot> {
        Some(&self.handler)
    }
}

impl Window {
    /// The keys that a program can set at any time, with their defaults. None changes anything.
    const HINTS: [(&str, &str); 6] = [
        ("no_locks", "false"),
        ("accumulate_ordering", "rar,raw,war,waw"),
        ("accumulate_ops", "same_op_no_op"),
        ("mpi_accumulate_granularity", "0"),
        ("same_size", "false"),
        ("same_disp_unit", "false"),
    ];

    /// A collective call. `base` is that of the program's own memory.
    #[track_caller]
    pub fn create(
        (storage, base): (Storage, Address),
        disp_unit: DispUnit,
        info: Info,
        comm: Comm,
    ) -> Result<Self> {
        let Some(unit) = usize::try_from(disp_unit).ok().filter(|&unit| unit > 0) else {
            return fail!(ERR_DISP, "the displacement unit {disp_unit} is not positive");
        };
        let hints = Hints::of(&Self::HINTS);
        hints.adopt(info, &Self::HINTS.map(|(key, _)| key))?;
        hints.adopt(info, &["alloc_shared_noncontig", "mpi_assert_memory_alloc_kinds"])?;
        let flavor = match storage {
            Storage::Allocated { is_shared: true, .. } => WIN_FLAVOR_SHARED,
            Storage::Allocated { .. } => WIN_FLAVOR_ALLOCATE,
            Storage::Program(_) => WIN_FLAVOR_CREATE,
            Storage::Dynamic => WIN_FLAVOR_DYNAMIC,
        };
        let is_contiguous = matches!(storage, Storage::Allocated { alignment: 1, .. });
        let comm = comm.get()?;
        let made = crate::ffi::create_window(comm.intra()?, storage, unit, find_kernel);
        let core = made.map_err(|error| match error {
            rmpi::Error::Other(_) => Error::from(error).classed(ERR_NO_MEM),
            rmpi::Error::Argument(_) => Error::from(error).classed(ERR_RMA_SHARED),
            _ => error.into(),
        })?;
        let own = core.part(core.comm().rank())?;
        let is_allocated = matches!(flavor, WIN_FLAVOR_ALLOCATE | WIN_FLAVOR_SHARED);
        Ok(Self {
            core,
            session: comm.session.clone(),
            handler: HandlerSlot::new(),
            attributes: Attributes::new(),
            name: Name::new(),
            hints,
            base: own.address.filter(|_| is_allocated).map_or(base, Address),
            size: own.bytes as Aint,
            disp_unit: disp_unit.try_into().unwrap_or(UNDEFINED),
            flavor,
            is_contiguous,
        })
    }

    pub fn set_hints(&self, info: Info) -> Result<()> {
        self.hints.adopt(info, &["alloc_shared_noncontig"])?;
        self.hints.adopt(info, &Self::HINTS.map(|(key, _)| key))
    }

    /// The request for an access, which is done already if it has no ticket.
    pub fn request(this: &'static Object<Self>, ticket: Option<Ticket>) -> Request {
        let access = |ticket| Access { flight: Flight::Task(ticket), window: this.share() };
        ticket.map_or(Operation::DONE, |ticket| Operation::request(None, access(ticket)))
    }
}

/// An access whose failure goes to its window's error handler.
struct Access {
    flight: Flight,
    window: Ref<Window>,
}

impl Activity for Access {
    fn is_done(&self, tickets: &Tickets<'_>) -> bool {
        self.flight.is_done(tickets)
    }

    fn conclude(&self, mode: CompletionMode) -> Completion {
        let Completion { status, error } = self.flight.conclude_unlocked(mode);
        Completion { status, error: error.map(|error| error.through(&self.window.handle())) }
    }

    fn cancel(&self) -> Result<()> {
        Err(error!(ERR_REQUEST, "an access cannot be cancelled").through(&self.window.handle()))
    }

    fn abandon(&self, _request: Ref<Operation>) -> Result<()> {
        self.flight.abandon()
    }
}

struct Combination {
    kernel: &'static Operator,
    code: u32,
    change: Change,
}

/// `op` on `element`, by their places among the predefined handles.
#[inline(always)]
fn combination(op: usize, element: usize) -> Option<&'static Combination> {
    type Row = [OnceLock<Option<Combination>>; OPERATORS];
    static ROWS: [OnceLock<Box<Row>>; DATATYPES] = [const { OnceLock::new() }; DATATYPES];
    let find = || {
        let datatype = Datatype::at_place(element);
        let operator = Op::at_place(op).on(datatype).ok()?;
        let kernel: &Operator = Box::leak(Box::new(operator));
        let is_x87 = [Label::X87, Label::WITH_X87].contains(&datatype.find()?.label());
        let code = C_CODE + if is_x87 { X87_CODE } else { 0 } + (op * DATATYPES + element) as u32;
        Some(Combination { kernel, code, change: Change::combine(code, kernel) })
    };
    ROWS.get(element)?.get_or_init(Box::default).get(op)?.get_or_init(find).as_ref()
}

fn find_kernel(code: u32) -> Option<&'static dyn Kernel> {
    let place = (code.checked_sub(C_CODE)? & !X87_CODE) as usize;
    Some(combination(place / DATATYPES, place % DATATYPES).filter(|it| it.code == code)?.kernel)
}

impl Op {
    /// What it does to a target of `datatype` in a window.
    #[inline(always)]
    pub fn change(self, datatype: &Type) -> Result<Change> {
        // A datatype that holds nothing has nothing to combine.
        let element = if datatype.map.bytes == 0 { Some(INT) } else { datatype.map.uniform };
        if self == REPLACE || self == NO_OP {
            let bytes =
                element.map_or(Ok(1), |element| element.get().map(|it| it.map.bytes as usize))?;
            return Ok(if self == NO_OP { Change::keep(bytes) } else { Change::replace(bytes) });
        }
        // Other libraries do arithmetic on bytes in a window, and programs rely on it.
        let element = element.map(|element| if element == BYTE { UINT8_T } else { element });
        match combination(self.place(), element.map_or(DATATYPES, Datatype::place)) {
            Some(combination) => Ok(combination.change),
            None => Err(self.refusal(element)),
        }
    }

    #[cold]
    fn refusal(self, element: Option<Datatype>) -> Error {
        match (self.get(), element.and_then(Datatype::constant_name)) {
            (Err(invalid), _) => invalid,
            (Ok(op), _) if !op.is_predefined() => {
                error!(ERR_OP, "a window takes only predefined operators")
            }
            (_, None) => error!(ERR_TYPE, "the target's datatype mixes several predefined ones"),
            (_, Some(element)) => {
                let op = constant_name("OP_NULL", self.word() as i64).unwrap_or_default();
                error!(ERR_OP, "{op} is not defined for {element}")
            }
        }
    }
}
