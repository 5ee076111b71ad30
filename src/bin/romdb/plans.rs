//! Commands about plans that need not be saved.

use std::path::PathBuf;
use std::process::ExitCode;

use romdb::{Error, ErrorCause, Plan, Result, limits};
use serde_json::json;

use crate::context::{Capabilities, Context};
use crate::input::Input;
use crate::output::{Text, count, style};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check a plan for mistakes, without saving it
    #[command(after_help = "Example:\n  romdb check plan.json --strict --capability Observe")]
    Check(Check),
    /// Print the JSON Schema of a plan
    #[command(after_help = "Example:\n  romdb schema > plan.schema.json")]
    Schema,
}

impl Command {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        match self {
            Self::Check(check) => check.run(context)?,
            // JSON strings hold no raw line ends, so joining the lines changes only the layout.
            Self::Schema if context.out.is_json() => {
                context.out.line(Plan::SCHEMA.lines().map(str::trim).collect::<String>())?;
            }
            Self::Schema => context.out.document(Plan::SCHEMA.as_bytes())?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(clap::Args)]
pub struct Check {
    /// The plan, or - for standard input
    file: PathBuf,
    /// Refuse a plan that has warnings
    #[arg(long)]
    strict: bool,
    /// Print the plan with canonical type names
    #[arg(long)]
    normalize: bool,
    #[command(flatten)]
    capabilities: Capabilities,
}

impl Check {
    fn run(self, context: &Context) -> Result<()> {
        let out = &context.out;
        let input = Input::read(&self.file, limits::PLAN_BYTES)?;
        let catalog = context.catalog(&self.capabilities)?.strict(self.strict);
        let plan = Plan::parse(&input.bytes).map_err(|error| explain(context, &input, error))?;
        let report = if !plan.callees().is_empty() && context.has_archive() {
            context.reader()?.check_plan(&plan, &catalog)
        } else {
            plan.check(&catalog)
        };
        let report = report.map_err(|error| explain(context, &input, error))?;
        out.warnings(&input.name, plan.text(), plan.warnings());

        if out.is_json() {
            let mut fields = json!(report);
            fields["digest"] = json!(plan.digest());
            fields["warnings"] = json!(plan.warnings());
            if self.normalize {
                fields["normalized"] = plan.normalized().into();
            }
            return out.json(&fields);
        }
        if self.normalize {
            return out.document(plan.normalized().as_bytes());
        }
        let list = |names: Vec<&str>| if names.is_empty() { style::dim("none") } else { names.join(", ").into() };
        let mut most = match report.most_steps() {
            u64::MAX => Text::from("too many steps to count"),
            steps => format!("{}, {}", count(steps, "step"), count(report.most_gates(), "gate")).into(),
        };
        if report.most_steps() > limits::DEFAULT_MAX_STEPS {
            most = most + style::warning(" (past the default limit of `run --max-steps`)");
        }
        out.line(style::good("valid ") + input.name)?;
        out.fields([
            ("digest", style::plain(plan.digest())),
            ("capabilities", list(report.capabilities().iter().map(String::as_str).collect())),
            ("called plans", list(report.called_plans().iter().map(|id| id.as_str()).collect())),
            ("at most", most),
        ])
    }
}

/// Shows the line of the plan that `error` is about. For an unknown capability, it also says how to declare one.
pub fn explain(context: &Context, input: &Input, error: Error) -> Error {
    context.out.blame(input, tell_how_to_declare(error, "in romdb.toml, or with --capability NAME"))
}

/// If `error` is about an unknown capability, adds `how` to declare one to its advice.
pub fn tell_how_to_declare(error: Error, how: &str) -> Error {
    match error.help() {
        Some(help) if error.known_cause() == Some(&ErrorCause::UnknownCapability) => {
            let help = format!("{help} (a capability is declared {how})");
            error.with_help(help)
        }
        _ => error,
    }
}
