//! Programs of another MPI under `rmpirun`, with a stand-in for its library.

use std::path::PathBuf;

use crate::support::{Run, Scratch, command, rmpirun};

/// Builds a program that needs `library`. It says that it has run, and then reads a line.
fn linked_to(library: &str, directory: &Scratch) -> PathBuf {
    directory.file("mpi.c", "int MPI_Init(void) { return 0; }");
    let main = r#"int main(void) { MPI_Init(); puts("alone"); fflush(stdout); getchar(); }"#;
    directory.file("main.c", format!("#include <stdio.h>\nint MPI_Init(void);\n{main}"));
    let script = format!(
        "cc -shared -fPIC -Wl,-soname,{library} mpi.c -o {library}
         cc main.c {library} -Wl,-rpath,\"$PWD\" -o main"
    );
    command("sh").args(["-ec", &script]).current_dir(&directory.0).run().succeeds();
    directory.0.join("main")
}

#[test]
fn a_program_linked_to_another_mpi_is_refused_unless_it_is_alone() {
    for library in ["libmpi.so.40", "libmpi_ibm.so.3"] {
        let directory = Scratch::new();
        let program = linked_to(library, &directory);
        let job = rmpirun("-n 2").arg(&program).run();
        assert_eq!(job.fails(126, &[library, "world of one", "rmpicc"]).stdout, "");
        let job = rmpirun("-n 1").arg(&program).run().succeeds();
        assert_eq!((&*job.stdout, &*job.stderr), ("alone\n", ""));
    }
}

#[test]
fn a_program_without_section_headers_is_recognised() {
    let directory = Scratch::new();
    let program = linked_to("libmpi.so.40", &directory);
    // Clears `e_shoff`, and `e_shnum` with `e_shstrndx`, as `sstrip` does.
    let script = "dd if=/dev/zero of=main bs=1 seek=40 count=8 conv=notrunc
                  dd if=/dev/zero of=main bs=1 seek=60 count=4 conv=notrunc";
    command("sh").args(["-ec", script]).current_dir(&directory.0).run().succeeds();
    assert_eq!(rmpirun("-n 1").arg(&program).run().succeeds().stdout, "alone\n");
    rmpirun("-n 2").arg(&program).run().fails(126, &["libmpi.so.40", "world of one"]);
}

#[test]
fn an_abi_must_be_known() {
    rmpirun("--abi openmpi -n 1 true").run().fails(2, &["--abi", "`openmpi` is not mpich"]);
    let job = rmpirun("-x RMPI_ABI=intel -n 1 true").run();
    job.fails(126, &["RMPI_ABI", "`intel` is not mpich"]);
}

#[test]
fn another_mpi_behind_a_wrapper_gets_one_warning() {
    for library in ["libmpi.so.12", "libmpi_abi.so.1"] {
        let directory = Scratch::new();
        let program = linked_to(library, &directory);
        let job = rmpirun("-n 3 sh -c").arg("sleep 2 | \"$0\"").arg(program).run();
        let job = job.fails(0, &["rank 0 has loaded another MPI", library, "world of one"]);
        assert_eq!((job.lines(), job.stderr.lines().count()), (vec!["alone"; 3], 1));
    }
}
