//! A safe wrapper of ropekit's C library, for an engine on MLX. It needs no crate.

use std::ffi::{CStr, CString};
use std::fmt;
use std::marker::PhantomData;
use std::mem::size_of;
use std::os::raw::c_char;
use std::path::Path;
use std::ptr::{null, null_mut};
use std::slice::from_raw_parts;

/// The library's error codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    InvalidSpec,
    InvalidArgument,
    InvalidConfig,
    Unsupported,
    Io,
    /// A code of a later release.
    Other,
}

/// Why a call failed.
#[derive(Clone, Debug)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({:?})", self.message, self.kind)
    }
}

impl std::error::Error for Error {}

/// The result of a call that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// The library's version, as MAJOR.MINOR.PATCH.
pub fn version() -> String {
    // SAFETY: The text lives as long as the library.
    unsafe { copy_text(ffi::ropekit_version()) }
}

/// A checkpoint's RoPE. Any number of threads may share it.
pub struct Model {
    handle: *mut ffi::ropekit_model,
}

// SAFETY: A model is tied to no thread, and only `drop` changes it.
unsafe impl Send for Model {}
// SAFETY: The header allows all calls from several threads.
unsafe impl Sync for Model {}

impl Drop for Model {
    fn drop(&mut self) {
        // SAFETY: This is the handle's only owner, and each plan's borrow of it has ended.
        unsafe { ffi::ropekit_free_model(self.handle) }
    }
}

/// What a model is.
#[derive(Clone, Debug)]
pub struct ModelFields {
    /// The config's outermost one, or GGUF's architecture.
    pub model_type: String,
    /// In tokens, or 0 if the file has none.
    pub trained_length: i64,
}

/// One prompt, as a transformers processor gives it.
#[derive(Clone, Debug, Default)]
pub struct Prompt {
    pub input_ids: Vec<i32>,
    /// 1 for a token and 0 for padding, or empty if there is no padding.
    pub attention_mask: Vec<i32>,
    /// The frames, height and width of each image, in patches.
    pub image_grid_thw: Vec<i32>,
    /// The same of each video.
    pub video_grid_thw: Vec<i32>,
    /// One for each video, if the processor gives them, as Qwen2.5-VL's does.
    pub second_per_grid_ts: Vec<f64>,
}

/// Where a prompt's tokens lie.
#[derive(Clone, Debug)]
pub struct Positions {
    /// `[3, tokens]`: time, height and width.
    pub ids: Vec<i32>,
    /// transformers' `rope_deltas`, which counts from the tokens that are not padding.
    pub delta: i64,
    /// The position of the first generated token on all axes, however the prompt is padded.
    pub decode_position: i64,
    /// The indices into `input_ids` of the tokens that stand for the images' features.
    pub image_tokens: Vec<i32>,
    /// The same for the videos' features.
    pub video_tokens: Vec<i32>,
}

impl Model {
    /// Reads a config, a GGUF file or a checkpoint folder. `length` picks the plans of LongRoPE and
    /// dynamic NTK: the largest position plus one, or 0 for a short sequence.
    ///
    /// Fails if the file is unreadable or not understood, or its path has a NUL or is not UTF-8.
    pub fn load(path: impl AsRef<Path>, length: i64) -> Result<Model> {
        let path = path.as_ref();
        let text = path.to_str().and_then(|text| CString::new(text).ok());
        let text = text.ok_or_else(|| Error {
            kind: ErrorKind::InvalidArgument,
            message: format!("the path {path:?} has a NUL, or is not UTF-8"),
        })?;
        let mut handle = null_mut();
        // SAFETY: The path ends in a NUL, and outlives the call.
        check(|e| unsafe { ffi::ropekit_load_config(text.as_ptr(), length, &mut handle, e) })?;
        Ok(Model { handle })
    }

    /// Copies what the model is.
    pub fn fields(&self) -> Result<ModelFields> {
        // SAFETY: All members are numbers or pointers, so zeros are valid.
        let mut raw: ffi::ropekit_model_fields = unsafe { std::mem::zeroed() };
        raw.size = size_of::<ffi::ropekit_model_fields>();
        // SAFETY: The model is alive, and the call writes no more than `size` bytes.
        check(|e| unsafe { ffi::ropekit_read_model(self.handle, &mut raw, e) })?;
        Ok(ModelFields {
            // SAFETY: The text lives as long as the model.
            model_type: unsafe { copy_text(raw.model_type) },
            trained_length: raw.trained_length,
        })
    }

    /// The plan of each text layer, or `None` for a layer without RoPE.
    pub fn layers(&self) -> Result<Vec<Option<Plan<'_>>>> {
        // SAFETY: The model is alive.
        let count = unsafe { ffi::ropekit_layer_count(self.handle) };
        (0..count).map(|layer| self.layer(layer)).collect()
    }

    fn layer(&self, layer: i32) -> Result<Option<Plan<'_>>> {
        let mut handle = null();
        // SAFETY: The model is alive.
        check(|e| unsafe { ffi::ropekit_layer_plan(self.handle, layer, &mut handle, e) })?;
        let plan = Plan {
            handle,
            model: PhantomData,
        };
        Ok((plan.fields()?.rotary_dim > 0).then_some(plan))
    }

    /// The positions of a prompt with images and videos.
    ///
    /// Fails for a text model, for fractional positions, and if the grids do not match the tokens.
    pub fn positions(&self, prompt: &Prompt) -> Result<Positions> {
        let raw = ffi::ropekit_prompt {
            size: size_of::<ffi::ropekit_prompt>(),
            model: self.handle,
            rules: null(),
            rule_count: 0,
            input_ids: array(&prompt.input_ids),
            attention_mask: array(&prompt.attention_mask),
            image_grid_thw: array(&prompt.image_grid_thw),
            video_grid_thw: array(&prompt.video_grid_thw),
            second_per_grid_ts: array(&prompt.second_per_grid_ts),
            audio_seqlens: array::<i32>(&[]),
        };
        let mut ids = vec![0i32; 3 * prompt.input_ids.len()];
        let (out, count) = (ids.as_mut_ptr().cast(), ids.len() as i64);
        let (mut delta, mut decode_position) = (0.0, 0.0);
        // SAFETY: `raw` points into `self` and `prompt`, and `out` to `count` values of I32.
        check(|e| unsafe {
            ffi::ropekit_prompt_positions(&raw, out, count, ffi::ROPEKIT_I32, &mut delta, e)
        })?;
        // SAFETY: `raw` points into `self` and `prompt`.
        check(|e| unsafe { ffi::ropekit_decode_position(&raw, 0, &mut decode_position, e) })?;

        let tokens_of = |medium| -> Result<Vec<i32>> {
            let mut indices = vec![0; prompt.input_ids.len()];
            let (out, room, mut count) = (indices.as_mut_ptr(), indices.len() as i64, 0);
            // SAFETY: `raw` points into `self` and `prompt`, and `out` to `room` values.
            check(|e| unsafe {
                ffi::ropekit_media_tokens(&raw, medium, out, room, &mut count, e)
            })?;
            indices.truncate(count as usize);
            Ok(indices)
        };
        // The casts are exact, since the library refuses fractional positions as I32.
        Ok(Positions {
            ids,
            delta: delta as i64,
            decode_position: decode_position as i64,
            image_tokens: tokens_of(ffi::ROPEKIT_IMAGE)?,
            video_tokens: tokens_of(ffi::ROPEKIT_VIDEO)?,
        })
    }
}

/// A layer's RoPE, borrowed from its model.
#[derive(Clone, Copy)]
pub struct Plan<'model> {
    handle: *const ffi::ropekit_plan,
    model: PhantomData<&'model Model>,
}

// SAFETY: A plan is a shared borrow of a model, which is `Sync`.
unsafe impl Send for Plan<'_> {}
// SAFETY: The same holds here.
unsafe impl Sync for Plan<'_> {}

/// What a plan is.
#[derive(Clone, Debug)]
pub struct PlanFields {
    /// A `rope_type` such as "yarn", to show or log.
    pub scheme: String,
    /// The theta before any scaling, to show or log.
    pub theta: f64,
    /// The first dim of a head that rotates.
    pub rotary_offset: usize,
    /// How many dims of a head rotate.
    pub rotary_dim: usize,
    /// Whether the two dims of a pair are adjacent, or half of `rotary_dim` apart.
    pub is_adjacent: bool,
    /// How many positions a token has: 1, or 3 for MRoPE.
    pub axis_count: usize,
    /// For a sequence with more tokens, load the model again with its length.
    pub max_length: i64,
    /// The engine must multiply its softmax scale by this.
    pub softmax_multiplier: f64,
    /// The axis of positions that each pair follows.
    pub axis: Vec<i32>,
    /// Each pair's frequency in 2^-32 turns per position: the whole part, modulo 2^32.
    pub phase_whole: Vec<u32>,
    /// The rest of that frequency.
    pub phase_fraction: Vec<f32>,
}

/// What the engine promises of the tokens that it gives to MLX's op.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MlxInput {
    /// Nothing is promised.
    Any,
    /// Each token has one position on all axes, as in MRoPE's decode.
    TextOnly,
    /// A head holds only the dims that rotate, as DeepSeek's `q_pe`.
    WindowOnly,
}

/// The arguments of MLX's fast rope op, and the gain, which that op lacks.
#[derive(Clone, Debug)]
pub struct MlxRope {
    /// The first `dims` dims of a head rotate.
    pub dims: i32,
    /// Whether the two dims of a pair are adjacent.
    pub traditional: bool,
    /// Exactly one of `base` and `freqs` is set.
    pub base: Option<f32>,
    /// The op multiplies positions by this.
    pub scale: f32,
    /// `[dims / 2]`, in positions per radian.
    pub freqs: Option<Vec<f32>>,
    /// Multiply the first `dims` dims of Q and of K by this.
    pub gain: f32,
}

/// Cos and sin for each dim that rotates, as `[tokens, rotary_dim]`. The gain is in them.
#[derive(Clone, Debug)]
pub struct Tables {
    pub cos: Vec<f32>,
    pub sin: Vec<f32>,
}

impl Plan<'_> {
    /// Copies what the plan is.
    pub fn fields(&self) -> Result<PlanFields> {
        // SAFETY: All members are numbers or pointers, so zeros are valid.
        let mut raw: ffi::ropekit_plan_fields = unsafe { std::mem::zeroed() };
        raw.size = size_of::<ffi::ropekit_plan_fields>();
        // SAFETY: The model is borrowed, and the call writes no more than `size` bytes.
        check(|e| unsafe { ffi::ropekit_read_plan(self.handle, &mut raw, e) })?;
        let pairs = raw.rotary_dim as usize / 2;
        // SAFETY: Each list has a value for each pair, and lives as long as the plan.
        let (axis, phase_whole, phase_fraction) = unsafe {
            (
                from_raw_parts(raw.axis, pairs).to_vec(),
                from_raw_parts(raw.phase_whole, pairs).to_vec(),
                from_raw_parts(raw.phase_fraction, pairs).to_vec(),
            )
        };
        Ok(PlanFields {
            // SAFETY: The text lives as long as the plan.
            scheme: unsafe { copy_text(raw.scheme) },
            theta: raw.theta,
            rotary_offset: raw.rotary_offset as usize,
            rotary_dim: raw.rotary_dim as usize,
            is_adjacent: raw.pairing == ffi::ROPEKIT_ADJACENT,
            axis_count: raw.axis_count as usize,
            max_length: raw.max_length,
            softmax_multiplier: raw.softmax_multiplier,
            axis,
            phase_whole,
            phase_fraction,
        })
    }

    /// The arguments with which MLX's op does this plan.
    ///
    /// Fails as `Unsupported` for MRoPE or a window past dim 0, unless `input` allows it.
    pub fn mlx_rope(&self, input: MlxInput) -> Result<MlxRope> {
        let promises = match input {
            MlxInput::Any => 0,
            MlxInput::TextOnly => ffi::ROPEKIT_TEXT_ONLY,
            MlxInput::WindowOnly => ffi::ROPEKIT_WINDOW_ONLY,
        };
        // SAFETY: All members are numbers, so zeros are valid.
        let mut raw: ffi::ropekit_mlx_arguments = unsafe { std::mem::zeroed() };
        raw.size = size_of::<ffi::ropekit_mlx_arguments>();
        // SAFETY: The model is borrowed, and the call writes no more than `size` bytes.
        check(|e| unsafe { ffi::ropekit_mlx_rope(self.handle, promises, &mut raw, e) })?;
        let has_base = raw.base != 0.0;
        Ok(MlxRope {
            dims: raw.dims,
            traditional: raw.traditional != 0,
            base: has_base.then_some(raw.base),
            scale: raw.scale,
            freqs: (!has_base).then(|| raw.freqs[..raw.freq_count as usize].to_vec()),
            gain: raw.gain,
        })
    }

    /// The tables at `positions`, which is `[axis_count, tokens]`.
    ///
    /// Fails if `positions` has another shape, or a position that the plan does not serve.
    pub fn tables(&self, positions: &[i32]) -> Result<Tables> {
        let fields = self.fields()?;
        let tokens = positions.len() / fields.axis_count;
        let mut cos = vec![0f32; tokens * fields.rotary_dim];
        let mut sin = cos.clone();
        let angles = ffi::ropekit_angles {
            size: size_of::<ffi::ropekit_angles>(),
            plan: self.handle,
            list: array(positions),
            // The library refuses a count of axes that comes without a list.
            axis_count: match positions {
                [] => 0,
                _ => fields.axis_count as i32,
            },
            // SAFETY: All members are numbers or pointers, so zeros are valid.
            ..unsafe { std::mem::zeroed() }
        };
        let table = ffi::ropekit_table {
            size: size_of::<ffi::ropekit_table>(),
            layout: match fields.is_adjacent {
                true => ffi::ROPEKIT_VALUES_TWICE,
                false => ffi::ROPEKIT_HALVES_TWICE,
            },
            dtype: ffi::ROPEKIT_F32,
            rows: tokens as i64,
            cos: cos.as_mut_ptr().cast(),
            sin: sin.as_mut_ptr().cast(),
            count: cos.len() as i64,
        };
        // SAFETY: The model and `positions` are borrowed, and each table has `count` floats.
        check(|e| unsafe { ffi::ropekit_fill_table(&angles, &table, 0, 1, e) })?;
        Ok(Tables { cos, sin })
    }
}

/// Gives `call` a place for its error, and turns the code that it returns into a `Result`.
fn check(call: impl FnOnce(&mut ffi::ropekit_error) -> i32) -> Result<()> {
    let mut error = ffi::ropekit_error {
        code: 0,
        message: [0; 508],
    };
    let kind = match call(&mut error) {
        ffi::ROPEKIT_OK => return Ok(()),
        ffi::ROPEKIT_INVALID_SPEC => ErrorKind::InvalidSpec,
        ffi::ROPEKIT_INVALID_ARGUMENT => ErrorKind::InvalidArgument,
        ffi::ROPEKIT_INVALID_CONFIG => ErrorKind::InvalidConfig,
        ffi::ROPEKIT_UNSUPPORTED => ErrorKind::Unsupported,
        ffi::ROPEKIT_IO => ErrorKind::Io,
        _ => ErrorKind::Other,
    };
    // SAFETY: The library ends each message with a NUL.
    let message = unsafe { copy_text(error.message.as_ptr()) };
    Err(Error { kind, message })
}

/// Copies `text`, which must be alive and end in a NUL.
unsafe fn copy_text(text: *const c_char) -> String {
    CStr::from_ptr(text).to_string_lossy().into_owned()
}

/// A number that the library's lists can hold.
trait Element {
    const DTYPE: i32;
}

impl Element for i32 {
    const DTYPE: i32 = ffi::ROPEKIT_I32;
}

impl Element for f64 {
    const DTYPE: i32 = ffi::ROPEKIT_F64;
}

/// Points to `values`. An empty slice's pointer is not null, which the library would refuse.
fn array<T: Element>(values: &[T]) -> ffi::ropekit_array {
    ffi::ropekit_array {
        data: match values {
            [] => null(),
            _ => values.as_ptr().cast(),
        },
        count: values.len() as i64,
        dtype: T::DTYPE,
    }
}

/// The part of c_api.h that the wrapper needs, under the header's names.
#[allow(non_camel_case_types)]
mod ffi {
    use std::mem::size_of;
    use std::os::raw::{c_char, c_void};

    pub const ROPEKIT_OK: i32 = 0;
    pub const ROPEKIT_INVALID_SPEC: i32 = 1;
    pub const ROPEKIT_INVALID_ARGUMENT: i32 = 2;
    pub const ROPEKIT_INVALID_CONFIG: i32 = 3;
    pub const ROPEKIT_UNSUPPORTED: i32 = 4;
    pub const ROPEKIT_IO: i32 = 5;
    pub const ROPEKIT_F32: i32 = 1;
    pub const ROPEKIT_I32: i32 = 64;
    pub const ROPEKIT_F64: i32 = 66;
    pub const ROPEKIT_TEXT_ONLY: i32 = 1;
    pub const ROPEKIT_WINDOW_ONLY: i32 = 2;
    pub const ROPEKIT_ADJACENT: i32 = 2;
    pub const ROPEKIT_HALVES_TWICE: i32 = 2;
    pub const ROPEKIT_VALUES_TWICE: i32 = 3;
    pub const ROPEKIT_IMAGE: i32 = 1;
    pub const ROPEKIT_VIDEO: i32 = 2;
    pub const ROPEKIT_MAX_PAIRS: usize = 512;

    #[repr(C)]
    pub struct ropekit_model([u8; 0]);

    #[repr(C)]
    pub struct ropekit_plan([u8; 0]);

    #[repr(C)]
    pub struct ropekit_error {
        pub code: i32,
        pub message: [c_char; 508],
    }

    #[repr(C)]
    pub struct ropekit_array {
        pub data: *const c_void,
        pub count: i64,
        pub dtype: i32,
    }

    #[repr(C)]
    pub struct ropekit_model_fields {
        pub size: usize,
        pub model_type: *const c_char,
        pub trained_length: i64,
        pub fingerprint: u64,
    }

    #[repr(C)]
    pub struct ropekit_plan_fields {
        pub size: usize,
        pub head_dim: i32,
        pub rotary_offset: i32,
        pub rotary_dim: i32,
        pub pairing: i32,
        pub numerics: i32,
        pub axis_count: i32,
        pub gain: f64,
        pub softmax_multiplier: f64,
        pub max_length: i64,
        pub inv_freq: *const f64,
        pub axis: *const i32,
        pub fingerprint: u64,
        pub rotation_floats_per_token: i64,
        pub phase_whole: *const u32,
        pub phase_fraction: *const f32,
        pub scheme: *const c_char,
        pub theta: f64,
    }

    #[repr(C)]
    pub struct ropekit_mlx_arguments {
        pub size: usize,
        pub dims: i32,
        pub traditional: i32,
        pub base: f32,
        pub scale: f32,
        pub gain: f32,
        pub freq_count: i32,
        pub freqs: [f32; ROPEKIT_MAX_PAIRS],
    }

    #[repr(C)]
    pub struct ropekit_table {
        pub size: usize,
        pub layout: i32,
        pub dtype: i32,
        pub rows: i64,
        pub cos: *mut c_void,
        pub sin: *mut c_void,
        pub count: i64,
    }

    #[repr(C)]
    pub struct ropekit_angles {
        pub size: usize,
        pub plan: *const ropekit_plan,
        pub form: i32,
        pub start: i64,
        pub list: ropekit_array,
        pub starts: ropekit_array,
        pub axis_count: i32,
        pub first_column: i64,
        pub columns: i64,
        pub plan_indices: ropekit_array,
        pub table: *const ropekit_table,
        pub rotation: *const c_void,
    }

    #[repr(C)]
    pub struct ropekit_prompt {
        pub size: usize,
        pub model: *const ropekit_model,
        pub rules: *const c_void,
        pub rule_count: i32,
        pub input_ids: ropekit_array,
        pub attention_mask: ropekit_array,
        pub image_grid_thw: ropekit_array,
        pub video_grid_thw: ropekit_array,
        pub second_per_grid_ts: ropekit_array,
        pub audio_seqlens: ropekit_array,
    }

    // These are the header's sizes on a 64-bit target. A later library may have longer structs,
    // and learns from `size` where these end.
    const _: () = {
        assert!(size_of::<ropekit_error>() == 512);
        assert!(size_of::<ropekit_array>() == 24);
        assert!(size_of::<ropekit_model_fields>() == 32);
        assert!(size_of::<ropekit_plan_fields>() == 120);
        assert!(size_of::<ropekit_mlx_arguments>() == 2080);
        assert!(size_of::<ropekit_table>() == 48);
        assert!(size_of::<ropekit_angles>() == 144);
        assert!(size_of::<ropekit_prompt>() == 176);
    };

    #[link(name = "ropekit_c")]
    extern "C" {
        pub fn ropekit_version() -> *const c_char;
        pub fn ropekit_load_config(
            path: *const c_char,
            length: i64,
            model: *mut *mut ropekit_model,
            error: *mut ropekit_error,
        ) -> i32;
        pub fn ropekit_free_model(model: *mut ropekit_model);
        pub fn ropekit_read_model(
            model: *const ropekit_model,
            fields: *mut ropekit_model_fields,
            error: *mut ropekit_error,
        ) -> i32;
        pub fn ropekit_layer_count(model: *const ropekit_model) -> i32;
        pub fn ropekit_layer_plan(
            model: *const ropekit_model,
            layer: i32,
            plan: *mut *const ropekit_plan,
            error: *mut ropekit_error,
        ) -> i32;
        pub fn ropekit_read_plan(
            plan: *const ropekit_plan,
            fields: *mut ropekit_plan_fields,
            error: *mut ropekit_error,
        ) -> i32;
        pub fn ropekit_mlx_rope(
            plan: *const ropekit_plan,
            input: i32,
            arguments: *mut ropekit_mlx_arguments,
            error: *mut ropekit_error,
        ) -> i32;
        pub fn ropekit_fill_table(
            angles: *const ropekit_angles,
            table: *const ropekit_table,
            part: i32,
            parts: i32,
            error: *mut ropekit_error,
        ) -> i32;
        pub fn ropekit_prompt_positions(
            prompt: *const ropekit_prompt,
            positions: *mut c_void,
            count: i64,
            dtype: i32,
            delta: *mut f64,
            error: *mut ropekit_error,
        ) -> i32;
        pub fn ropekit_decode_position(
            prompt: *const ropekit_prompt,
            generated: i64,
            position: *mut f64,
            error: *mut ropekit_error,
        ) -> i32;
        pub fn ropekit_media_tokens(
            prompt: *const ropekit_prompt,
            medium: i32,
            indices: *mut i32,
            room: i64,
            count: *mut i64,
            error: *mut ropekit_error,
        ) -> i32;
    }
}
