//! A day at a small shop, which a demo that is kept adds to its archive. It gives every screen of the console something.

use std::path::Path;
use std::time::Duration;

use romdb::{
    Archive, Call, CallError, Capability, Config, Effect, EraseOptions, Host, Key, Label, Result, Retry, Role, RomId,
};

use super::failed;

/// The demo itself starts none of these programs. They are for the runs that someone continues later.
const CONFIG: &str = r#"[server]
resume = true

[capability.Refund]
command = ["echo", "refunded"]
stdout = "status"
approval_when = "double(input.amount) > 100.0"
approver = "other"

[capability.Notify]
command = ["echo", "sent"]
stdout = "mail"
when = "has(input.email)"

[capability.Track]
command = ["echo", "in transit"]
stdout = "parcel"
effect = "idempotent"

[capability.Ship]
command = ["echo", "booked"]
stdout = "replacement"
"#;

const REFUND: &str = r#"{
  "type": "Pipeline",
  "steps": [
    { "type": "CallCapability", "name": "Refund", "args": { "currency": "EUR", "to": "original card" } },
    { "type": "CallCapability", "name": "Notify" }
  ]
}"#;

const REPLACE: &str = r#"{
  "type": "Pipeline",
  "steps": [
    { "type": "CallCapability", "name": "Track" },
    { "type": "CallCapability", "name": "Ship", "args": { "service": "express" } }
  ]
}"#;

const FILES: [(&str, &str); 3] = [
    ("policies/refunds.md", "# Refunds\n\nWithin 30 days of delivery. A refund above 100 EUR needs a second person.\n"),
    ("policies/shipping.md", "# Shipping\n\nA parcel that is lost is replaced by express.\n"),
    ("prices.csv", "item,price\nespresso machine,480.00\nteapot,12.50\n"),
];

const TICKET: [&str; 4] = [
    r#"{"role": "user", "content": "My espresso machine arrived broken. May I have a refund?"}"#,
    r#"{"role": "tool", "name": "look_up", "content": "order B-42: espresso machine, 480.00 EUR"}"#,
    r#"{"role": "tool", "name": "start_run", "content": "refund-B-42 waits for an approval"}"#,
    r#"{"role": "assistant", "content": "I am sorry. I have asked a colleague to approve your refund."}"#,
];

pub fn add(archive: &Archive, folder: &Path) -> Result<()> {
    let (config, agent) = (folder.join("romdb.toml"), archive.acting_as("support-agent"));
    let mut file = archive.create_file(&config).map_err(failed("create", &config))?;
    std::io::Write::write_all(&mut file, CONFIG.as_bytes()).map_err(failed("write", &config))?;
    archive.add_key("reviewer", Key::generate()?.public_key(), &[Role::Approve])?;
    for (name, text) in FILES {
        archive.save_material(&format!("material://shop/{name}").parse()?, text)?;
    }

    let (current, former): (Label, Label) = ("customer=4711".parse()?, "customer=1002".parse()?);
    agent.labelling([former.clone()]).append(&"stream://support/ticket-9".parse()?, "Please forget me.")?;
    let _ = archive.erase([former], &EraseOptions::new("the customer asked for it"))?;
    let agent = agent.labelling([current.clone()]);
    for event in TICKET {
        agent.append(&"stream://support/ticket-17".parse()?, event)?;
    }
    archive.hold(current, "a refund is open")?;

    let host = Host::new(&agent).config(&Config::load(&config)?);
    let plans = Host::new(archive).config(&Config::load(&config)?);
    leave_a_gate_open(&host, plans.save_plan(&"dsl://shop/refund".parse()?, REFUND)?.id())?;
    leave_a_call_in_doubt(host, plans.save_plan(&"dsl://shop/replace".parse()?, REPLACE)?.id())
}

fn leave_a_gate_open(host: &Host, plan: &RomId) -> Result<()> {
    let input = [("order", "B-42"), ("amount", "480.00"), ("email", "ann@example.com")];
    let run = host.run(plan).id("refund-B-42".parse()?).input(input).prompt("Refund what arrived broken.");
    run.material("material://shop/policies/refunds.md".parse::<RomId>()?).start().map(drop)
}

/// The carrier is busy at first, and then loses the connection.
fn leave_a_call_in_doubt(host: Host, plan: &RomId) -> Result<()> {
    let was_asked = std::sync::atomic::AtomicBool::new(false);
    let track = Capability::new(move |call: &Call| match was_asked.swap(true, std::sync::atomic::Ordering::Relaxed) {
        true => Ok(call.input().with("parcel", "lost")),
        false => Err(CallError::new("503", "the carrier is busy")),
    });
    let host = host
        .register("Track", track.effect(Effect::Idempotent).retry(Retry::attempts(3).backoff(Duration::ZERO)))
        .capability("Ship", |_| Err(CallError::unknown("the connection to the carrier was lost")));
    host.run(plan).id("replace-A-17".parse()?).input([("order", "A-17"), ("parcel", "unknown")]).start().map(drop)
}
