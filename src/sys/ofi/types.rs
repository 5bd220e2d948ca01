//! The part of libfabric's ABI that rmpi uses, under its headers' names.
//!
//! A struct that only the library allocates ends at the last field that is used. A test compares
//! every offset, size and constant with the headers.

use std::ffi::{c_char, c_int, c_void};

macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(pub(super) const $name: $type = $value;)*

        #[cfg(test)]
        fn constant_facts() -> Vec<String> {
            vec![$(format!("{} == {}ULL", stringify!($name), $name)),*]
        }
    };
}

constants! {
    FI_MSG: u64 = 1 << 1;
    FI_RMA: u64 = 1 << 2;
    FI_ATOMIC: u64 = 1 << 4;
    FI_READ: u64 = 1 << 8;
    FI_WRITE: u64 = 1 << 9;
    FI_RECV: u64 = 1 << 10;
    FI_SEND: u64 = 1 << 11;
    FI_REMOTE_READ: u64 = 1 << 12;
    FI_REMOTE_WRITE: u64 = 1 << 13;
    FI_COMPLETION: u64 = 1 << 24;
    FI_DELIVERY_COMPLETE: u64 = 1 << 28;
    FI_CONTEXT2: u64 = 1 << 52;
    FI_CONTEXT: u64 = 1 << 59;
    FI_ORDER_SAW: u64 = 1 << 7;
    FI_MR_LOCAL: c_int = 1 << 2;
    FI_MR_VIRT_ADDR: c_int = 1 << 4;
    FI_MR_ALLOCATED: c_int = 1 << 5;
    FI_MR_PROV_KEY: c_int = 1 << 6;
    FI_MR_ENDPOINT: c_int = 1 << 9;
    FI_SOCKADDR_IN: u32 = 2;
    FI_SOCKADDR_IN6: u32 = 3;
    FI_EP_RDM: c_int = 3;
    FI_THREAD_DOMAIN: c_int = 3;
    FI_PROGRESS_MANUAL: c_int = 2;
    FI_RM_ENABLED: c_int = 2;
    FI_BUS_PCI: c_int = 1;
    FI_LINK_DOWN: c_int = 1;
    FI_CQ_FORMAT_MSG: c_int = 2;
    FI_WAIT_NONE: c_int = 0;
    FI_WAIT_FD: c_int = 3;
    FI_GETWAIT: c_int = 5;
    FI_ENABLE: c_int = 6;
    FI_MIN: c_int = 0;
    FI_MAX: c_int = 1;
    FI_SUM: c_int = 2;
    FI_PROD: c_int = 3;
    FI_LOR: c_int = 4;
    FI_LAND: c_int = 5;
    FI_BOR: c_int = 6;
    FI_BAND: c_int = 7;
    FI_LXOR: c_int = 8;
    FI_BXOR: c_int = 9;
    FI_ATOMIC_READ: c_int = 10;
    FI_ATOMIC_WRITE: c_int = 11;
    FI_CSWAP: c_int = 12;
    FI_INT8: c_int = 0;
    FI_UINT8: c_int = 1;
    FI_INT16: c_int = 2;
    FI_UINT16: c_int = 3;
    FI_INT32: c_int = 4;
    FI_UINT32: c_int = 5;
    FI_INT64: c_int = 6;
    FI_UINT64: c_int = 7;
    FI_FLOAT: c_int = 8;
    FI_DOUBLE: c_int = 9;
    FI_EAGAIN: c_int = libc::EAGAIN;
    FI_ENODATA: c_int = libc::ENODATA;
    FI_ERRNO_OFFSET: c_int = 256;
    FI_EAVAIL: c_int = 259;
}

macro_rules! structs {
    ($($name:ident = $c_name:literal $extent:tt { $($field:ident: $type:ty,)* })*) => {
        $(#[repr(C)]
        pub(super) struct $name { $(pub(super) $field: $type,)* })*

        #[cfg(test)]
        fn struct_facts() -> Vec<String> {
            let mut facts = Vec::new();
            $(
                let name = concat!("struct ", $c_name);
                facts.push(format!("sizeof({name}) {} {}", stringify!($extent), size_of::<$name>()));
                $(
                    let field = stringify!($field).trim_start_matches("r#");
                    let offset = std::mem::offset_of!($name, $field);
                    facts.push(format!("offsetof({name}, {field}) == {offset}"));
                    facts.push(format!("sizeof((({name} *)0)->{field}) == {}", size_of::<$type>()));
                )*
            )*
            facts
        }
    };
}

pub(super) type Opaque = *mut c_void;
/// A function of a table that rmpi never calls.
type Unused = usize;
type IsValid = unsafe extern "C" fn(*mut Ep, c_int, c_int, *mut usize) -> c_int;

// After each name, how the size in C compares with the size here.
structs! {
    Info = "fi_info" == {
        next: *mut Info,
        caps: u64,
        mode: u64,
        addr_format: u32,
        src_addrlen: usize,
        dest_addrlen: usize,
        src_addr: *const u8,
        dest_addr: Opaque,
        handle: Opaque,
        tx_attr: *mut TxAttr,
        rx_attr: *mut RxAttr,
        ep_attr: *mut EpAttr,
        domain_attr: *mut DomainAttr,
        fabric_attr: *mut FabricAttr,
        nic: *const Nic,
    }
    TxAttr = "fi_tx_attr" >= {
        caps: u64,
        mode: u64,
        op_flags: u64,
        msg_order: u64,
        comp_order: u64,
        inject_size: usize,
        size: usize,
    }
    RxAttr = "fi_rx_attr" >= {
        caps: u64,
        mode: u64,
        op_flags: u64,
        msg_order: u64,
        comp_order: u64,
        total_buffered_recv: usize,
        size: usize,
    }
    EpAttr = "fi_ep_attr" >= {
        r#type: c_int,
        protocol: u32,
        protocol_version: u32,
        max_msg_size: usize,
    }
    DomainAttr = "fi_domain_attr" >= {
        domain: Opaque,
        name: *const c_char,
        threading: c_int,
        control_progress: c_int,
        data_progress: c_int,
        resource_mgmt: c_int,
        av_type: c_int,
        mr_mode: c_int,
        mr_key_size: usize,
    }
    FabricAttr = "fi_fabric_attr" >= {
        fabric: Opaque,
        name: *const c_char,
        prov_name: *const c_char,
    }
    Nic = "fid_nic" >= {
        fid: Fid,
        device_attr: Opaque,
        bus_attr: *const BusAttr,
        link_attr: *const LinkAttr,
    }
    BusAttr = "fi_bus_attr" == {
        bus_type: c_int,
        attr: PciAttr,
    }
    PciAttr = "fi_pci_attr" == {
        domain_id: u16,
        bus_id: u8,
        device_id: u8,
        function_id: u8,
    }
    LinkAttr = "fi_link_attr" == {
        address: *const c_char,
        mtu: usize,
        speed: usize,
        state: c_int,
        network_type: *const c_char,
    }
    Fid = "fid" == {
        fclass: usize,
        context: Opaque,
        ops: *const FidOps,
    }
    FidOps = "fi_ops" >= {
        size: usize,
        close: unsafe extern "C" fn(*mut Fid) -> c_int,
        bind: unsafe extern "C" fn(*mut Fid, *mut Fid, u64) -> c_int,
        control: unsafe extern "C" fn(*mut Fid, c_int, Opaque) -> c_int,
    }
    Fabric = "fid_fabric" >= {
        fid: Fid,
        ops: *const FabricOps,
    }
    FabricOps = "fi_ops_fabric" >= {
        size: usize,
        domain: unsafe extern "C" fn(*mut Fabric, *mut Info, *mut *mut Domain, Opaque) -> c_int,
        passive_ep: Unused,
        eq_open: Unused,
        wait_open: Unused,
        trywait: unsafe extern "C" fn(*mut Fabric, *mut *mut Fid, c_int) -> c_int,
    }
    Domain = "fid_domain" == {
        fid: Fid,
        ops: *const DomainOps,
        mr: *const MrOps,
    }
    DomainOps = "fi_ops_domain" >= {
        size: usize,
        av_open: unsafe extern "C" fn(*mut Domain, *mut AvAttr, *mut *mut Av, Opaque) -> c_int,
        cq_open: unsafe extern "C" fn(*mut Domain, *mut CqAttr, *mut *mut Cq, Opaque) -> c_int,
        endpoint: unsafe extern "C" fn(*mut Domain, *mut Info, *mut *mut Ep, Opaque) -> c_int,
    }
    MrOps = "fi_ops_mr" >= {
        size: usize,
        reg: unsafe extern "C" fn(
            *mut Fid, *const u8, usize, u64, u64, u64, u64, *mut *mut Mr, Opaque) -> c_int,
    }
    Mr = "fid_mr" == {
        fid: Fid,
        mem_desc: Opaque,
        key: u64,
    }
    AvAttr = "fi_av_attr" == {
        r#type: c_int,
        rx_ctx_bits: c_int,
        count: usize,
        ep_per_node: usize,
        name: *const c_char,
        map_addr: Opaque,
        flags: u64,
    }
    Av = "fid_av" == {
        fid: Fid,
        ops: *const AvOps,
    }
    AvOps = "fi_ops_av" >= {
        size: usize,
        insert: unsafe extern "C" fn(*mut Av, *const u8, usize, *mut u64, u64, Opaque) -> c_int,
    }
    CqAttr = "fi_cq_attr" == {
        size: usize,
        flags: u64,
        format: c_int,
        wait_obj: c_int,
        signaling_vector: c_int,
        wait_cond: c_int,
        wait_set: Opaque,
    }
    Cq = "fid_cq" == {
        fid: Fid,
        ops: *const CqOps,
    }
    CqOps = "fi_ops_cq" >= {
        size: usize,
        read: unsafe extern "C" fn(*mut Cq, *mut CqEntry, usize) -> isize,
        readfrom: Unused,
        readerr: unsafe extern "C" fn(*mut Cq, *mut CqError, u64) -> isize,
    }
    CqEntry = "fi_cq_msg_entry" == {
        op_context: Opaque,
        flags: u64,
        len: usize,
    }
    CqError = "fi_cq_err_entry" == {
        op_context: Opaque,
        flags: u64,
        len: usize,
        buf: Opaque,
        data: u64,
        tag: u64,
        olen: usize,
        err: c_int,
        prov_errno: c_int,
        err_data: Opaque,
        err_data_size: usize,
    }
    Ep = "fid_ep" >= {
        fid: Fid,
        ops: Opaque,
        cm: *const CmOps,
        msg: *const MsgOps,
        rma: *const RmaOps,
        tagged: Opaque,
        atomic: *const AtomicOps,
    }
    CmOps = "fi_ops_cm" >= {
        size: usize,
        setname: Unused,
        getname: unsafe extern "C" fn(*mut Fid, *mut u8, *mut usize) -> c_int,
    }
    MsgOps = "fi_ops_msg" >= {
        size: usize,
        recv: unsafe extern "C" fn(*mut Ep, *mut u8, usize, Opaque, u64, Opaque) -> isize,
        recvv: Unused,
        recvmsg: Unused,
        send: unsafe extern "C" fn(*mut Ep, *const u8, usize, Opaque, u64, Opaque) -> isize,
        sendv: Unused,
        sendmsg: Unused,
        inject: unsafe extern "C" fn(*mut Ep, *const u8, usize, u64) -> isize,
    }
    RmaOps = "fi_ops_rma" >= {
        size: usize,
        read: Unused,
        readv: Unused,
        readmsg: unsafe extern "C" fn(*mut Ep, *const RmaMessage, u64) -> isize,
        write: Unused,
        writev: Unused,
        writemsg: unsafe extern "C" fn(*mut Ep, *const RmaMessage, u64) -> isize,
    }
    RmaMessage = "fi_msg_rma" == {
        msg_iov: *const libc::iovec,
        desc: *mut Opaque,
        iov_count: usize,
        addr: u64,
        rma_iov: *const RmaIov,
        rma_iov_count: usize,
        context: Opaque,
        data: u64,
    }
    RmaIov = "fi_rma_iov" == {
        addr: u64,
        len: usize,
        key: u64,
    }
    AtomicOps = "fi_ops_atomic" >= {
        size: usize,
        write: Unused,
        writev: Unused,
        writemsg: unsafe extern "C" fn(*mut Ep, *const AtomicMessage, u64) -> isize,
        inject: Unused,
        readwrite: Unused,
        readwritev: Unused,
        readwritemsg: unsafe extern "C" fn(
            *mut Ep, *const AtomicMessage, *mut Ioc, *mut Opaque, usize, u64) -> isize,
        compwrite: Unused,
        compwritev: Unused,
        compwritemsg: unsafe extern "C" fn(
            *mut Ep, *const AtomicMessage, *const Ioc, *mut Opaque, usize,
            *mut Ioc, *mut Opaque, usize, u64) -> isize,
        writevalid: IsValid,
        readwritevalid: IsValid,
        compwritevalid: IsValid,
    }
    AtomicMessage = "fi_msg_atomic" == {
        msg_iov: *const Ioc,
        desc: *mut Opaque,
        iov_count: usize,
        addr: u64,
        rma_iov: *const RmaIoc,
        rma_iov_count: usize,
        datatype: c_int,
        op: c_int,
        context: Opaque,
        data: u64,
    }
    Ioc = "fi_ioc" == {
        addr: *mut u8,
        count: usize,
    }
    RmaIoc = "fi_rma_ioc" == {
        addr: u64,
        count: usize,
        key: u64,
    }
    Context = "fi_context2" == {
        internal: [usize; 8],
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    #[test]
    #[ignore = "needs libfabric's headers: tests/ofi/run"]
    fn layouts_and_constants_are_those_of_the_headers() {
        let headers =
            ["fabric", "fi_atomic", "fi_cm", "fi_domain", "fi_endpoint", "fi_errno", "fi_rma"];
        let includes = headers.map(|name| format!("#include <rdma/{name}.h>\n")).concat();
        let compiles = |facts: &[String], errors: Stdio| {
            let mut compiler = Command::new("cc");
            compiler.args(["-fsyntax-only", "-xc", "-"]).stdin(Stdio::piped()).stderr(errors);
            let mut compiler = compiler.spawn().unwrap();
            let checks = facts.iter().map(|fact| format!("_Static_assert({fact}, \"{fact}\");\n"));
            let source = includes.clone() + &checks.collect::<String>();
            compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
            compiler.wait().unwrap().success()
        };
        assert!(compiles(
            &[super::constant_facts(), super::struct_facts()].concat(),
            Stdio::inherit()
        ));
        assert!(!compiles(&["sizeof(struct fid) == 1".into()], Stdio::null()));
    }
}
