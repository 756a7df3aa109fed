use std::ffi::OsString;
use std::path::Path;

use slalom_model::KeptOption;

use super::*;
use crate::{Operands, Table};

#[derive(Default)]
struct Options(Request);

impl AsMut<Request> for Options {
    fn as_mut(&mut self) -> &mut Request {
        &mut self.0
    }
}

fn sbatch(line: &str, invocation: &Invocation) -> Result<Request, Failure> {
    let table: Table<Options> = Table {
        usage: "",
        summary: "",
        examples: &[],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows: rows(Command::Sbatch),
    };
    let words = line.split_whitespace().map(OsString::from).collect();
    let (given, _) = table.lex(words, Origin::CommandLine)?;
    let mut options = Options::default();
    table.apply(&mut options, &given)?;
    options.0.resolve(Command::Sbatch, invocation)?;
    Ok(options.0)
}

fn remote_caller() -> Invocation {
    Invocation::Remote {
        folder: "/home/caller".into(),
    }
}

fn environment(line: &str, invocation: &Invocation) -> Vec<Bytes> {
    let request = sbatch(line, invocation).unwrap();
    request
        .context(Command::Sbatch, invocation)
        .unwrap()
        .environment
}

#[test]
fn a_remote_callers_job_gets_none_of_this_processs_variables_or_limits() {
    let has_path = |variables: Vec<Bytes>| variables.iter().any(|pair| pair.starts_with(b"PATH="));
    for line in ["", "--export=ALL", "--export=PATH"] {
        assert!(has_path(environment(line, &Invocation::ThisProcess)));
        assert!(!has_path(environment(line, &remote_caller())), "{line}");
    }
    let request = sbatch("--propagate=ALL", &remote_caller()).unwrap();
    let context = request.context(Command::Sbatch, &remote_caller()).unwrap();
    assert_eq!(context.environment, []);
    assert_eq!(context.limits, []);
}

#[test]
fn a_remote_callers_paths_start_from_the_callers_folder() {
    let request = sbatch("--chdir=work", &remote_caller()).unwrap();
    let submission = request
        .submission(&remote_caller(), JobKind::Detached, "job", None)
        .unwrap();
    let job = submission.request;
    assert_eq!(job.work_dir.as_path(), Path::new("/home/caller/work"));
    assert_eq!(job.submit_dir.as_path(), Path::new("/home/caller"));
    assert!(job.submit_line.is_empty());
}

#[test]
fn no_file_is_read_for_a_remote_caller() {
    let host_name = "--nodefile=/proc/sys/kernel/hostname";
    assert!(sbatch(host_name, &Invocation::ThisProcess).is_ok());
    assert!(sbatch(host_name, &remote_caller()).is_err());
    let request = sbatch("--export-file=/dev/null", &remote_caller()).unwrap();
    assert!(
        request
            .context(Command::Sbatch, &Invocation::ThisProcess)
            .is_ok()
    );
    assert!(request.context(Command::Sbatch, &remote_caller()).is_err());
}

#[test]
fn a_job_keeps_the_last_value_of_a_kept_option_unless_that_is_empty() {
    let wckey = |line| {
        let request = sbatch(line, &remote_caller()).unwrap();
        request.spec.kept(KeptOption::Wckey).map(str::to_owned)
    };
    assert_eq!(wckey("--wckey=a --wckey=b").as_deref(), Some("b"));
    assert_eq!(wckey("--wckey=a --wckey="), None);
}

#[test]
fn licenses_for_each_task_add_to_those_of_the_job() {
    let line = "-n3 --licenses=solver --tres-per-task=cpu=2,license/solver=2";
    let licenses = sbatch(line, &remote_caller()).unwrap().resources.licenses;
    assert_eq!(
        licenses,
        ["solver:7".parse::<slalom_model::LicenseCount>().unwrap()]
    );
}
