//! Loading FFmpeg when it is first called, and not when the program starts.
//!
//! So series work where FFmpeg is absent, and pay neither the time nor the memory for its hundred libraries. Each of
//! FFmpeg's functions gets a stub of the same name, which the linker takes in its place. The stub has a slot for the
//! function's address, and fills that at its first call.
#![allow(unsafe_code, reason = "no crate delays the loading of a library that bindings link to")]

use std::arch::{global_asm, naked_asm};
use std::ffi::{CStr, c_char};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use ffmpeg_next::ffi;
use libloading::Library;

use crate::{Error, Result};

/// An empty library beside the Python module, which depends on the FFmpeg that a wheel has bundled.
const BUNDLE: &str = "$ORIGIN/libripplestream_ffmpeg.so";

/// The releases whose headers we were built with.
const SYSTEM: [(&str, i32); 4] = [
    ("avutil", ffi::LIBAVUTIL_VERSION_MAJOR),
    ("avcodec", ffi::LIBAVCODEC_VERSION_MAJOR),
    ("avformat", ffi::LIBAVFORMAT_VERSION_MAJOR),
    ("swscale", ffi::LIBSWSCALE_VERSION_MAJOR),
];

static LIBRARIES: LazyLock<Result<Vec<Library>>> = LazyLock::new(|| {
    // SAFETY: FFmpeg's libraries may be loaded at any time, and these are never unloaded.
    let open = |name: &str| unsafe { Library::new(name) };
    let of_system = |(name, major): (&str, i32)| {
        let file = format!("lib{name}.so.{major}");
        open(&file).map_err(|_| {
            Error::Library(format!(
                "video needs FFmpeg, and {file} cannot be loaded; install the release of FFmpeg that has it, or a \
                 wheel that bundles FFmpeg"
            ))
        })
    };
    open(BUNDLE).map(|bundle| vec![bundle]).or_else(|_| SYSTEM.into_iter().map(of_system).collect())
});

/// It must succeed before any of FFmpeg's functions is called.
pub(super) fn load() -> Result<()> {
    LIBRARIES.as_ref().map(drop).map_err(Error::clone)
}

/// A function's address, or 0. Its name follows.
#[repr(C)]
struct Slot {
    address: AtomicUsize,
    name: [c_char; 0],
}

global_asm!(
    r#"
    .macro ffmpeg_stub name
        .pushsection .data.ffmpeg_slot.\name, "aw"
        .balign 8
        .Lslot_\name: .quad 0
        .asciz "\name"
        .popsection

        .pushsection .text.ffmpeg_stub.\name, "ax"
        .weak \name
        .hidden \name
        .type \name, @function
        \name:
            lea .Lslot_\name(%rip), %r11
            jmp {call}
        .popsection
    .endm
    "#,
    include_str!(concat!(env!("OUT_DIR"), "/stubs.s")),
    call = sym call,
    options(att_syntax),
);

/// Jumps to the function whose slot is in `r11`, with the arguments that its stub was called with.
#[unsafe(naked)]
unsafe extern "C" fn call() {
    naked_asm!(
        r#"
            cmpq $0, (%r11)
            jne 2f
            .irp register, rdi, rsi, rdx, rcx, r8, r9, rax, r11
                push %\register
            .endr
            sub $136, %rsp
            .irp number, 0, 1, 2, 3, 4, 5, 6, 7
                movaps %xmm\number, 16*\number(%rsp)
            .endr

            mov %r11, %rdi
            call {fill}

            .irp number, 0, 1, 2, 3, 4, 5, 6, 7
                movaps 16*\number(%rsp), %xmm\number
            .endr
            add $136, %rsp
            .irp register, r11, rax, r9, r8, rcx, rdx, rsi, rdi
                pop %\register
            .endr
        2:  jmp *(%r11)
        "#,
        fill = sym fill,
        options(att_syntax),
    )
}

/// # Safety
/// The slot must be a stub's.
unsafe extern "C" fn fill(slot: *const Slot) {
    // SAFETY: a stub's slot is static, and its name ends with a zero.
    let (address, name) = unsafe { (&(*slot).address, CStr::from_ptr((&raw const (*slot).name).cast())) };
    let libraries = LIBRARIES.as_ref().expect("FFmpeg is loaded before it is called");
    // SAFETY: the symbol is taken only as an address.
    let found = libraries.iter().find_map(|library| unsafe { library.get::<usize>(name.to_bytes()) }.ok());
    address.store(*found.expect("a release of FFmpeg has the functions of its headers"), Ordering::Release);
}
