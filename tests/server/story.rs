//! The official `wip-client`, over loopback, from a proposal to a proof.

use std::collections::BTreeMap;

use romdb::Proof;
use wip_client::{CallOutcome, Client, ClientLimits, Completion, PreparedRequest, SecurityContext, SessionId};
use wip_http::Limits;
use wip_protocol::Value;

use crate::support::{Served, User, World, plan, subject};

struct Visitor {
    user: User,
    client: Client,
    session: SessionId,
}

impl Visitor {
    fn new(server: &Served, name: &str) -> Self {
        let limits = ClientLimits::new(1, 256, 32, 4, 4).unwrap();
        let mut client = Client::new(limits, Limits::new(1 << 20, 1 << 20, 64).unwrap());
        let session = client.open_session(&server.0.url(), SecurityContext::new(name)).unwrap();
        Self { user: server.user(name), client, session }
    }

    fn exchange(&mut self, PreparedRequest { id, request }: PreparedRequest) -> Completion {
        let response = self.user.connect().post(request.uri().path(), request.body());
        self.client.complete(id, response).unwrap()
    }

    /// Knows only the path and the operation's name, and finds the interface as any client would.
    fn call(&mut self, path: &str, operation: &str, arguments: &[(&str, &str)]) -> Result<Value, Value> {
        let request = self.client.refresh_object(&self.session, path).unwrap();
        let Completion::Object(observed) = self.exchange(request) else { panic!("{path} is not there") };
        let declaring = observed.object.unwrap().interfaces.into_iter().find(|interface| {
            if let Some(request) = self.client.ensure_interface(&self.session, interface.clone()).unwrap() {
                self.exchange(request);
            }
            let descriptor = self.client.interface(&self.session, interface).unwrap().descriptor.as_ref().unwrap();
            descriptor.operations.iter().any(|declared| declared.name == operation)
        });
        let arguments = arguments.iter().map(|(name, text)| (name.to_string(), Value::String(text.to_string())));
        let arguments = BTreeMap::from_iter(arguments);
        let request = self.client.prepare_call(&self.session, path, &declaring.unwrap(), operation, arguments).unwrap();
        self.client.mark_dispatched(request.id).unwrap();
        let Completion::Call(record) = self.exchange(request) else { panic!("not a call") };
        let CallOutcome::Success(response) = record.outcome else { panic!("{:?}", record.outcome) };
        let value = member(&response.result, "value").clone();
        if field(&response.result, "$case") == "ok" { Ok(value) } else { Err(value) }
    }

    fn stopped(&mut self, mut run: Value) -> Value {
        while field(&run, "status") == "running" {
            run = self.call(field(&run, "entry"), "inspect", &[]).unwrap();
        }
        run
    }
}

fn member<'a>(record: &'a Value, name: &str) -> &'a Value {
    if let Value::Record(members) = record { &members[name] } else { panic!("{record:?} is not a record") }
}

fn field<'a>(record: &'a Value, name: &str) -> &'a str {
    if let Value::String(text) = member(record, name) { text } else { panic!("{name} is not a string") }
}

#[test]
fn wip_client_proposes_runs_approves_as_another_resumes_and_proves() {
    let world = World::new();
    let subjects = [
        subject("build-bot", &["read", "propose", "run", "approve"], &["agent"]),
        subject("reviewer", &["read", "approve"], &["agent"]),
    ];
    let server = world.serve(&subjects.concat());
    let (mut bot, mut reviewer) = (Visitor::new(&server, "build-bot"), Visitor::new(&server, "reviewer"));

    let faulty =
        bot.call("/rom/dsl", "propose", &[("id", "dsl://agent/mail"), ("plan", &plan(&["Sned"]))]).unwrap_err();
    assert_eq!((field(&faulty, "help"), field(&faulty, "path")), ("did you mean `Send`?", "$.steps[0].name"));
    let text = plan(&["gate", "Send"]);
    let saved = bot.call("/rom/dsl", "propose", &[("id", "dsl://agent/mail"), ("plan", &text)]).unwrap();
    let mail = field(&saved, "entry");

    let run = bot.call(mail, "start", &[("expect", field(&saved, "digest"))]).unwrap();
    let run = bot.stopped(run);
    let (entry, gate) = (field(&run, "entry"), field(&run, "gate"));
    assert_eq!(field(&bot.call(entry, "approve", &[("gate", gate)]).unwrap_err(), "code"), "PERMISSION_DENIED");
    assert_eq!(field(&reviewer.call(entry, "gate", &[]).unwrap(), "reason"), "review");
    reviewer.call(entry, "approve", &[("gate", gate), ("reason", "looks right")]).unwrap();
    let resumed = bot.call(entry, "resume", &[]).unwrap();
    assert_eq!(field(member(&bot.stopped(resumed), "output"), "sent"), "yes");

    let Value::String(proof) = reviewer.call(mail, "prove", &[]).unwrap() else { panic!("a proof is text") };
    let proven = proof.parse::<Proof>().unwrap().check(world.archive.verifier_key(), text.as_bytes()).unwrap();
    let stored = world.archive.run(&field(&run, "run").parse().unwrap()).unwrap();
    assert_eq!(
        [&proven.saved_by, stored.started_by(), &stored.decisions()[0].by],
        ["build-bot", "build-bot", "reviewer"]
    );
    assert!(world.archive.verify().unwrap().is_ok());

    // The client knows the plan from a result, but the plan is still not a child in the tree.
    let request = bot.client.refresh_observed(&bot.session, "/", 8).unwrap();
    bot.exchange(request);
    assert_eq!(bot.client.tree(&bot.session, "/rom/dsl").unwrap().children, ["/rom/dsl/agent"]);
    assert!(bot.client.tree(&bot.session, "/rom/dsl/agent").unwrap().children.is_empty());
}
