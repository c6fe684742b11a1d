//! Gives freed memory back to the system.

/// glibc keeps what a thread freed in that thread's arena. The threads of a new DDS participant
/// get other arenas, so without this each replacement would add to the process's memory.
pub(crate) fn trim() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        // SAFETY: this is glibc's signature, and any thread may call it with any value.
        #[allow(unsafe_code)]
        unsafe extern "C" {
            safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
        }
        malloc_trim(0);
    }
}
