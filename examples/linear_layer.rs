//! y = ReLU(x W + bias) from Rust, through the C ABI alone. See doc/bindings.md.
//!
//!     rustc --edition 2021 linear_layer.rs -L PREFIX/lib -C link-arg=-Wl,-rpath,PREFIX/lib

use std::ffi::{c_char, c_void, CStr};
use std::ptr::{null, null_mut};

type Status = u32;
type Raw = *mut c_void;

const INVALID_OP: Status = 4;
const TYPE_F32: u32 = 1;
const ENGINE_CPU: u32 = 0;
const MAX_RANK: usize = 12;

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct LogicalTensor {
    id: u64,
    data_type: u32,
    layout: u32,
    property: u32,
    rank: i32,
    dims: [i64; MAX_RANK],
    strides: [i64; MAX_RANK],
    layout_id: u64,
    reserved: [u64; 4],
}

#[link(name = "kerf")]
extern "C" {
    fn kerf_last_error() -> *const c_char;
    fn kerf_logical_tensor_init(
        tensor: *mut LogicalTensor,
        id: u64,
        data_type: u32,
        rank: i32,
        dims: *const i64,
        strides: *const i64,
    ) -> Status;
    fn kerf_op_create(op: *mut Raw, id: u64, kind: *const c_char, name: *const c_char) -> Status;
    fn kerf_op_add_input(op: Raw, tensor: *const LogicalTensor) -> Status;
    fn kerf_op_add_output(op: Raw, tensor: *const LogicalTensor) -> Status;
    fn kerf_graph_create(graph: *mut Raw) -> Status;
    fn kerf_graph_add_op(graph: Raw, op: Raw) -> Status;
    fn kerf_engine_create(engine: *mut Raw, kind: u32, options: *const c_void) -> Status;
    fn kerf_stream_create(stream: *mut Raw, engine: Raw, options: *const c_void) -> Status;
    fn kerf_stream_wait(stream: Raw) -> Status;
    fn kerf_tensor_create(
        tensor: *mut Raw,
        logical: *const LogicalTensor,
        engine: Raw,
        data: *mut c_void,
    ) -> Status;
    fn kerf_executable_create(
        executable: *mut Raw,
        graph: Raw,
        engine: Raw,
        options: *const c_void,
    ) -> Status;
    fn kerf_executable_run(
        executable: Raw,
        stream: Raw,
        inputs: *const Raw,
        input_count: usize,
        outputs: *const Raw,
        output_count: usize,
        options: *const c_void,
    ) -> Status;
    fn kerf_op_destroy(op: Raw);
    fn kerf_graph_destroy(graph: Raw);
    fn kerf_engine_destroy(engine: Raw);
    fn kerf_stream_destroy(stream: Raw);
    fn kerf_tensor_destroy(tensor: Raw);
    fn kerf_executable_destroy(executable: Raw);
}

#[derive(Debug)]
struct Error {
    status: Status,
    message: String,
}

/// The message belongs to this thread, so it is copied at once.
fn check(status: Status) -> Result<(), Error> {
    if status == 0 {
        return Ok(());
    }
    let message = unsafe { CStr::from_ptr(kerf_last_error()) }.to_string_lossy().into_owned();
    Err(Error { status, message })
}

/// Handles may be dropped in any order, so none needs to borrow another.
struct Handle {
    raw: Raw,
    destroy: unsafe extern "C" fn(Raw),
}

impl Handle {
    fn new(
        destroy: unsafe extern "C" fn(Raw),
        create: impl FnOnce(*mut Raw) -> Status,
    ) -> Result<Handle, Error> {
        let mut raw = null_mut();
        check(create(&mut raw))?;
        Ok(Handle { raw, destroy })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        unsafe { (self.destroy)(self.raw) }
    }
}

fn describe(id: u64, dims: &[i64]) -> Result<LogicalTensor, Error> {
    let mut tensor = LogicalTensor::default();
    let rank = dims.len() as i32;
    check(unsafe {
        kerf_logical_tensor_init(&mut tensor, id, TYPE_F32, rank, dims.as_ptr(), null())
    })?;
    Ok(tensor)
}

/// The op takes the id of its output.
fn add_op(
    graph: &Handle,
    kind: &CStr,
    inputs: &[LogicalTensor],
    output: &LogicalTensor,
) -> Result<(), Error> {
    let op = Handle::new(kerf_op_destroy, |op| unsafe {
        kerf_op_create(op, output.id, kind.as_ptr(), null())
    })?;
    for input in inputs {
        check(unsafe { kerf_op_add_input(op.raw, input) })?;
    }
    check(unsafe { kerf_op_add_output(op.raw, output) })?;
    check(unsafe { kerf_graph_add_op(graph.raw, op.raw) })
}

fn main() -> Result<(), Error> {
    let inputs = [describe(0, &[2, 3])?, describe(1, &[3, 2])?, describe(2, &[2])?];
    let (product, y) = (describe(3, &[2, 2])?, describe(4, &[2, 2])?);

    let graph = Handle::new(kerf_graph_destroy, |graph| unsafe { kerf_graph_create(graph) })?;
    add_op(&graph, c"MatMul", &inputs, &product)?;
    // A refused op leaves no trace.
    let refusal = add_op(&graph, c"Rectify", &[product], &y).unwrap_err();
    assert_eq!(refusal.status, INVALID_OP);
    assert!(refusal.message.contains("Rectify"));
    add_op(&graph, c"ReLU", &[product], &y)?;

    let cpu = Handle::new(kerf_engine_destroy, |engine| unsafe {
        kerf_engine_create(engine, ENGINE_CPU, null())
    })?;
    let model = Handle::new(kerf_executable_destroy, |model| unsafe {
        kerf_executable_create(model, graph.raw, cpu.raw, null())
    })?;
    drop(graph);

    let mut x = [1.0f32, 2.0, 3.0, -4.0, -5.0, -6.0];
    let mut weights = [1.0f32, 0.0, 0.0, 1.0, 1.0, -1.0];
    let mut bias = [0.5f32, 2.0];
    let mut result = [f32::NAN; 4];
    let wrap = |logical: &LogicalTensor, data: &mut [f32]| {
        Handle::new(kerf_tensor_destroy, |tensor| unsafe {
            kerf_tensor_create(tensor, logical, cpu.raw, data.as_mut_ptr().cast())
        })
    };
    let tensors =
        [wrap(&inputs[0], &mut x)?, wrap(&inputs[1], &mut weights)?, wrap(&inputs[2], &mut bias)?];
    let output = wrap(&y, &mut result)?;

    let stream = Handle::new(kerf_stream_destroy, |stream| unsafe {
        kerf_stream_create(stream, cpu.raw, null())
    })?;
    let raw = tensors.each_ref().map(|tensor| tensor.raw);
    check(unsafe {
        kerf_executable_run(model.raw, stream.raw, raw.as_ptr(), raw.len(), &output.raw, 1, null())
    })?;
    check(unsafe { kerf_stream_wait(stream.raw) })?;

    println!("y = {result:?}");
    assert_eq!(result, [4.5, 1.0, 0.0, 3.0]);
    Ok(())
}
