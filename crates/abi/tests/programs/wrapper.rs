//! `rmpicc` itself.

use crate::{RMPICC, launcher, scratch, source, succeed, timed};

#[test]
fn show_prints_a_command_that_a_shell_can_run() {
    let program = scratch("show").join("it's a program");
    let line = succeed(timed(RMPICC).arg("-show").arg(source("datatypes")).arg("-o").arg(&program));
    assert!(!program.exists());
    succeed(timed("sh").args(["-c", &line]));
    assert_eq!(succeed(&mut timed(program)), "ok\n");
    assert!(!succeed(timed(RMPICC).args(["-show", "-c", "a.c"])).contains("-lmpi_abi"));
}

#[test]
fn the_query_flags_of_other_wrappers_are_answered() {
    let ask = |flags: &[&str]| succeed(timed(RMPICC).env_remove("RMPI_CC").args(flags));
    let [include, lib] = ["--showme:incdirs", "-showme:libdirs"].map(|flag| ask(&[flag]));
    assert_eq!(ask(&["-show-compile-info"]), format!("-I{include}"));
    assert_eq!(ask(&["-compile_info", "-cc=gcc"]), format!("gcc -I{include}"));
    assert!(ask(&["-O2", "--showme:link"]).starts_with(&format!("-L{}", lib.trim())));
    assert_eq!(ask(&["-link-info"]), ask(&["-show"]));
    assert_eq!([ask(&["--showme:libs"]), ask(&["--showme:command"])], ["mpi_abi\n", "cc\n"]);
    assert!(ask(&["--showme:version"]).contains(env!("CARGO_PKG_VERSION")));
}

#[test]
fn rmpicxx_builds_a_cpp_program() {
    let program = scratch("cpp").join("program");
    let mut compiler = timed(env!("CARGO_BIN_EXE_rmpicxx"));
    compiler.args(["-std=c++11", "-pedantic", "-Wall", "-Wextra", "-Werror", "-o"]).arg(&program);
    succeed(compiler.arg(source("complex_sum").with_extension("cpp")));
    assert_eq!(succeed(launcher().args(["-n", "3"]).arg(program)), "ok\n");
}

#[test]
fn a_missing_compiler_is_named() {
    let output = timed(RMPICC).env("RMPI_CC", "no-such-compiler").arg("a.c").output().unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot run `no-such-compiler`"));
}

#[test]
fn an_installed_prefix_can_be_moved_and_serves_pkg_config() {
    let directory = scratch("install");
    let (first, prefix) = (directory.join("first"), directory.join("moved"));
    std::fs::create_dir_all(first.join("bin")).unwrap();
    std::fs::write(first.join("bin/mpirun"), "another MPI's").unwrap();
    succeed(timed(RMPICC).arg("--install").arg(&first));
    std::fs::rename(first, &prefix).unwrap();
    assert_eq!(std::fs::read(prefix.join("bin/mpirun")).unwrap(), b"another MPI's");
    assert!(succeed(timed(prefix.join("bin/mpic++")).arg("--help")).contains("rmpicxx"));

    let flags = succeed(
        timed("pkg-config")
            .env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig"))
            .args(["--cflags", "--libs", "rmpi"]),
    );
    for (compiler, flags) in [(prefix.join("bin/mpicc"), ""), ("cc".into(), &flags)] {
        let program = directory.join("program");
        succeed(
            timed(compiler)
                .arg(source("collectives"))
                .arg("-o")
                .arg(&program)
                .args(flags.split_whitespace()),
        );
        assert!(succeed(timed("ldd").arg(&program)).contains(prefix.to_str().unwrap()));
        assert_eq!(
            succeed(timed(prefix.join("bin/mpiexec")).args(["-n", "2"]).arg(program)),
            "ok\n"
        );
    }
    std::fs::remove_dir_all(directory).unwrap();
}

#[test]
fn a_wrapper_from_cargo_install_gives_a_command_that_completes_it() {
    let home = scratch("cargo's home");
    let wrapper = home.join("bin/rmpicc");
    succeed(timed("install").arg("-D").arg(RMPICC).arg(&wrapper));
    assert!(succeed(timed(&wrapper).arg("--help")).starts_with("usage"));

    let program = home.join("program");
    let mut compile = timed(&wrapper);
    let refused = compile.arg(source("datatypes")).arg("-o").arg(&program).output().unwrap();
    let advice = String::from_utf8(refused.stderr).unwrap();
    assert!(!refused.status.success() && advice.contains("cargo build --release"), "{advice}");

    let (_, arguments) = advice.split_once("target/release/rmpicc").expect(&advice);
    succeed(timed("sh").args(["-c", &format!("\"$0\"{arguments}"), RMPICC]));
    succeed(&mut compile);
    assert_eq!(succeed(&mut timed(program)), "ok\n");
    std::fs::remove_dir_all(home).unwrap();
}
