//! Records the exit codes and JSON that the commands give for the files.

use crate::answers::answer;
use crate::format_2::RELEASE;

/// Commands whose every value is kept. None may print a path, or depend on the time, the disk or a feature.
const READINGS: &str = "\
verify --deep
verify --since early.checkpoint
checkpoint
ls --long
ls --label customer=4711
key ls
holds
label succeeded
streams
show stream://support/ticket
events stream://support/ticket
events stream://support/ticks --last 2
events stream://support/none
show dsl://shop/refund
show history://support/chat
show material://large/pieces
show material://odd/endorsed
show dump://shop/succeeded
get history://support/chat --records
get material://docs/secret.txt
get material://odd/second-name
get material://large/freed
grep refund history://
grep refund stream://support/
diff material://docs/ material://docs/copies/
has digests.txt
runs
log succeeded
log succeeded --events
log settled --events
log served --events
log succeeded.zip
log erased
gate suspended:1
gate many-gates:25
replay --offline succeeded.zip
replay --offline dump://shop/succeeded
replay --offline dump://shop/suspended
prove material://docs/raw.txt
prove stream://support/ticket --event 0
prove material://docs/
prove --since early.checkpoint
check-proof rom.proof docs/raw.txt
check-proof rom.proof event.txt
check-proof event.proof event.txt
check-proof event.proof docs/raw.txt
check-proof prefix.proof docs
check-proof prefix.proof docs/copies
check-proof growth.proof early.checkpoint
erase --label customer=4711 --dry-run
--db follower.romdb verify --deep
--db killed.romdb verify --deep
--db backup.romdb checkpoint
--key root.pem key show";

/// Commands that run in this order on one copy, and whose fields are kept.
const WRITINGS: &str = "\
stats
--key builder.pem put material://new/one event.txt --label batch=1
--key builder.pem put material://new/one request.json
--key builder.pem put material://folder/ docs
get material://folder/ -o folder
--key builder.pem append stream://support/ticket event.txt --at 4
--key builder.pem append stream://support/ticket request.json --at 4
--key builder.pem label stream://support/late batch=1
--key builder.pem submit decision.json
--key reviewer.pem reject suspended:1
--key reviewer.pem approve many-gates:25 --reason fine
--key builder.pem cancel interrupted
--key builder.pem resume succeeded
--key builder.pem dump failed
export tree history://support/
--key builder.pem import tree
--key root.pem hold material://new/one --reason case
--key root.pem erase material://docs/compressed.txt --all-names --reason asked
--key root.pem release --label case=9 --reason closed
--key root.pem erase material://docs/compressed.txt --all-names --reason asked
--key root.pem erase stream://support/ticks --events 0..2 --reason asked
--key root.pem erase material://large/pieces --reason asked
--key root.pem key revoke reviewer
--key builder.pem --db follower.romdb put material://new/two event.txt
--key root.pem compact
backup copy.romdb
repair
verify --deep";

pub fn record() {
    for (file, commands) in [("readings.jsonl", READINGS), ("writings.jsonl", WRITINGS)] {
        let scratch = RELEASE.copy();
        let lines: String = commands.lines().map(|command| format!("{}\n", answer(&scratch, command))).collect();
        std::fs::write(RELEASE.folder().join(file), lines).unwrap();
    }
}
