// usage: from_rust MODEL. Rotates a Vec with Llama 3.1's first layer.
use std::ffi::{c_void, CStr, CString};
use std::os::raw::c_char;
use std::ptr::{null, null_mut};

#[repr(C)]
struct Error {
    code: i32,
    message: [c_char; 508],
}

#[repr(C)]
struct View {
    data: *mut c_void,
    dtype: i32,
    shape: [i64; 4],
    strides: [i64; 3],
}

#[repr(C)]
struct Positions {
    start: i64,
    ids: *const i64,
    id_count: i64,
    axes: i32,
}

#[link(name = "ropekit_c")]
extern "C" {
    fn ropekit_load_config(path: *const c_char, length: i64, model: *mut *mut c_void, error: *mut Error) -> i32;
    fn ropekit_layer_plan(model: *const c_void, layer: i32, plan: *mut *const c_void, error: *mut Error) -> i32;
    fn ropekit_apply(
        plan: *const c_void,
        positions: *const Positions,
        q: *const View,
        k: *const View,
        part: i32,
        parts: i32,
        error: *mut Error,
    ) -> i32;
    fn ropekit_free_model(model: *mut c_void);
}

fn main() {
    let path = CString::new(std::env::args().nth(1).expect("a model")).unwrap();
    let mut q = vec![1f32; 4 * 32 * 128];
    let view = View {
        data: q.as_mut_ptr().cast(),
        dtype: 1, // ROPEKIT_F32
        shape: [1, 4, 32, 128],
        strides: [4 * 32 * 128, 32 * 128, 128],
    };
    let positions = Positions { start: 100_000, ids: null(), id_count: 0, axes: 1 };
    let mut error = Error { code: 0, message: [0; 508] };
    let (mut model, mut plan) = (null_mut(), null());
    unsafe {
        let failed = ropekit_load_config(path.as_ptr(), 0, &mut model, &mut error) != 0
            || ropekit_layer_plan(model, 0, &mut plan, &mut error) != 0
            || ropekit_apply(plan, &positions, &view, null(), 0, 1, &mut error) != 0;
        ropekit_free_model(model);
        assert!(!failed, "{}: {:?}", error.code, CStr::from_ptr(error.message.as_ptr()));
    }
    println!("{}", q[0]);
    assert!((f64::from(q[0]) - (1e5f64.cos() - 1e5f64.sin())).abs() < 1e-6);
}
