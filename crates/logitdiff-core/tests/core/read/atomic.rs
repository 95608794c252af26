//! A file appears whole or not at all.

use std::fs;

use logitdiff_files::atomic::{AtomicFile, write_file};

use super::*;

#[test]
fn an_unfinished_write_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out");
    write_file(&path, b"old").unwrap();
    let mut file = AtomicFile::create(&path).unwrap();
    file.append(&[1; 100_000]).unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"old");
    drop(file);
    assert_eq!(
        (fs::read(&path).unwrap(), files_in(folder.path())),
        (b"old".to_vec(), vec![path])
    );
}

#[test]
fn a_bad_target_fails_before_any_work() {
    let folder = tempfile::tempdir().unwrap();
    assert_refused(
        AtomicFile::create(folder.path().join("missing/out")),
        "Create its folder",
    );
    assert_refused(AtomicFile::create(folder.path()), "not of a folder");
}

#[cfg(unix)]
#[test]
fn links_and_permissions_are_as_with_a_plain_write() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempfile::tempdir().unwrap();
    let [plain, new, link] = ["plain", "new", "link"].map(|name| folder.path().join(name));
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    fs::write(&plain, b"").unwrap();
    write_file(&new, b"").unwrap();
    assert_eq!(mode(&new), mode(&plain));

    fs::set_permissions(&plain, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&plain, &link).unwrap();
    write_file(&link, b"through").unwrap();
    assert_eq!(
        (link.is_symlink(), fs::read(&plain).unwrap(), mode(&plain)),
        (true, b"through".to_vec(), 0o640)
    );
}

#[cfg(target_os = "linux")]
#[test]
fn devices_and_pipes_are_written_directly() {
    use std::os::fd::AsRawFd;

    assert_refused(write_file("/dev/full", b"x"), "Free some space");
    let (reader, writer) = std::io::pipe().unwrap();
    write_file(format!("/dev/fd/{}", writer.as_raw_fd()), b"report").unwrap();
    drop(writer);
    assert_eq!(std::io::read_to_string(reader).unwrap(), "report");
}
