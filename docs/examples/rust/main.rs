//! Prints as JSON what an engine on MLX needs of a model's RoPE.

pub mod ropekit;

use ropekit::{MlxInput, MlxRope, Model, Plan, Prompt};
use std::ffi::{OsStr, OsString};
use std::fmt::Debug;
use std::io::Write;
use std::process::ExitCode;
use std::str::FromStr;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "usage: layers MODEL [LENGTH]
       prompt MODEL input_ids=LIST [attention_mask=LIST] [image_grid_thw=LIST]
              [video_grid_thw=LIST] [second_per_grid_ts=LIST]
A LIST is numbers with commas between them.";

/// The plan must serve the generated tokens too.
const MAX_NEW_TOKENS: i64 = 1024;

/// The job of a text model's loader: each layer's arguments for MLX's op.
fn layers(path: &OsStr, length: i64) -> Result<String> {
    let model = Model::load(path, length)?;
    let mut layers = Vec::new();
    for plan in model.layers()? {
        layers.push(match plan {
            Some(plan) => layer_json(plan, &plan.mlx_rope(MlxInput::Any)?)?,
            None => "null".to_string(),
        });
    }

    let fields = model.fields()?;
    Ok(object(&[
        ("version", text(&ropekit::version())),
        ("model_type", text(&fields.model_type)),
        ("trained_length", numbers(fields.trained_length)),
        ("layers", format!("[{}]", layers.join(", "))),
    ]))
}

/// The job of Qwen3-VL's prefill: the tables that all layers share, and how to decode after it.
fn prefill(path: &OsStr, prompt: &Prompt) -> Result<String> {
    let model = Model::load(path, prompt.input_ids.len() as i64 + MAX_NEW_TOKENS)?;
    let positions = model.positions(prompt)?;
    let plan = model.layers()?.into_iter().flatten().next();
    let plan = plan.ok_or("no layer has RoPE")?;
    let tables = plan.tables(&positions.ids)?;
    let decode = plan.mlx_rope(MlxInput::TextOnly)?;

    let tokens = prompt.input_ids.len();
    Ok(object(&[
        ("positions", rows(&positions.ids, 3)),
        ("delta", numbers(positions.delta)),
        ("decode_position", numbers(positions.decode_position)),
        ("image_tokens", numbers(&positions.image_tokens)),
        ("video_tokens", numbers(&positions.video_tokens)),
        ("cos", rows(&tables.cos, tokens)),
        ("sin", rows(&tables.sin, tokens)),
        ("decode", layer_json(plan, &decode)?),
    ]))
}

fn layer_json(plan: Plan, rope: &MlxRope) -> Result<String> {
    let mlx = object(&[
        ("dims", numbers(rope.dims)),
        ("traditional", rope.traditional.to_string()),
        ("base", rope.base.map_or("null".into(), numbers)),
        ("scale", numbers(rope.scale)),
        ("freqs", rope.freqs.as_ref().map_or("null".into(), numbers)),
        ("gain", numbers(rope.gain)),
    ]);
    let fields = plan.fields()?;
    Ok(object(&[
        ("scheme", text(&fields.scheme)),
        ("theta", numbers(fields.theta)),
        ("max_length", numbers(fields.max_length)),
        ("softmax_multiplier", numbers(fields.softmax_multiplier)),
        ("rotary_offset", numbers(fields.rotary_offset)),
        ("axis", numbers(&fields.axis)),
        ("phase_whole", numbers(&fields.phase_whole)),
        ("phase_fraction", numbers(&fields.phase_fraction)),
        ("mlx", mlx),
    ]))
}

/// The debug format of finite numbers, and of lists of them, is JSON and loses no bit.
fn numbers(value: impl Debug) -> String {
    format!("{value:?}")
}

fn rows(values: &[impl Debug], count: usize) -> String {
    let row = |i| &values[i * values.len() / count..(i + 1) * values.len() / count];
    numbers((0..count).map(row).collect::<Vec<_>>())
}

/// Escapes all but plain ASCII, so that the output is the same in each locale.
fn text(value: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit).map(char::from) {
        Ok(c @ ' '..='~') if c != '"' && c != '\\' => c.to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    let escaped: String = value.encode_utf16().map(escape).collect();
    format!("\"{escaped}\"")
}

fn object(members: &[(&str, String)]) -> String {
    let member = |(name, value): &(&str, String)| format!("\"{name}\": {value}");
    let members: Vec<_> = members.iter().map(member).collect();
    format!("{{{}}}", members.join(", "))
}

fn parse_list<T: FromStr>(values: &str) -> Option<Vec<T>> {
    values.split(',').map(|value| value.parse().ok()).collect()
}

fn parse_prompt(arguments: &[OsString]) -> Option<Prompt> {
    let mut prompt = Prompt::default();
    for argument in arguments {
        let (name, values) = argument.to_str()?.split_once('=')?;
        match name {
            "input_ids" => prompt.input_ids = parse_list(values)?,
            "attention_mask" => prompt.attention_mask = parse_list(values)?,
            "image_grid_thw" => prompt.image_grid_thw = parse_list(values)?,
            "video_grid_thw" => prompt.video_grid_thw = parse_list(values)?,
            "second_per_grid_ts" => prompt.second_per_grid_ts = parse_list(values)?,
            _ => return None,
        }
    }
    (!prompt.input_ids.is_empty()).then_some(prompt)
}

fn run(arguments: &[OsString]) -> Result<()> {
    let json = match arguments {
        [job, path] if job == "layers" => layers(path, 0)?,
        [job, path, length] if job == "layers" => {
            layers(path, length.to_string_lossy().parse().or(Err(USAGE))?)?
        }
        [job, path, lists @ ..] if job == "prompt" => {
            prefill(path, &parse_prompt(lists).ok_or(USAGE)?)?
        }
        _ => return Err(USAGE.into()),
    };
    Ok(writeln!(std::io::stdout(), "{json}")?)
}

fn main() -> ExitCode {
    // `args` would panic at a path that is not UTF-8.
    match run(&std::env::args_os().skip(1).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
