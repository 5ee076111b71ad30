//! romdb as a plain key-value archive, with no plans: small values, a large stream, a listing, an erasure and a check.
//!
//! Run it with `cargo run --example key_value`.

use std::io::{self, Read, Seek, SeekFrom};

use romdb::{Archive, EraseOptions, Key, Reader, RomId};

fn key(path: &str) -> romdb::Result<RomId> {
    format!("material://shop/{path}").parse()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("store.romdb");
    let archive = Archive::create(&path, Key::generate()?)?.compressing(true);

    // A batch is one durable write, and equal values are stored once.
    let mut batch = archive.batch();
    for customer in ["ada", "grace", "edsger"] {
        batch.add_material(&key(&format!("terms/{customer}.txt"))?, "I accept the terms of 2026.")?;
    }
    batch.commit()?;
    println!("ada agreed to: {}", String::from_utf8(archive.read(key("terms/ada.txt")?)?)?);

    // A stream of any size takes little memory, and so does reading a part of it.
    let log = archive.save_from(&key("logs/2026-06.log")?, io::repeat(b'.').take(50_000_000).chain(&b"the end"[..]))?;
    let (mut rom, mut end) = (archive.open_rom(log.id())?, String::new());
    rom.seek(SeekFrom::End(-7))?;
    rom.read_to_string(&mut end)?;
    println!("the log of {} bytes ends with: {end}", log.size());

    let erasure = archive.erase([key("terms/grace.txt")?], &EraseOptions::new("account closed").this_name(true))?;
    println!("{} other keys still have those bytes", erasure.kept_by.len());
    for rom in archive.list("material://shop/terms/") {
        let rom = rom?;
        println!("{} is {}", rom.id().name(), if rom.is_erased() { "erased" } else { "kept" });
    }

    // Anyone can check all of it with the file and the public verifier key.
    let reader = Reader::open(&path, archive.verifier_key().clone())?;
    println!("verified {} ROMs", reader.verify()?.into_result()?.roms());
    Ok(())
}
