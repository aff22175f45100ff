#![no_std]

#[inline(always)]
fn scramble<T: Into<u64>>(value: T) -> u64 {
    value.into().rotate_left(13) ^ 0x1234_5678
}

#[inline(never)]
pub fn entry(a: u32, b: u16) -> u64 {
    scramble(a) / scramble(b).max(1)
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}

#[no_mangle]
pub extern "C" fn exported(a: u32) -> u64 {
    entry(a, (a >> 3) as u16)
}
