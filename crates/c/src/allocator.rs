//! `OrtAllocator`: a table of functions, which is ours or the caller's.

use std::ffi::{c_char, c_void};
use std::ptr::{self, NonNull};

use ort_sys::{OrtAllocator, OrtMemoryInfo};

use crate::abi::{Argument, Array, Handle, Lent, New, Out, Raw};
use crate::environment::Environment;
use crate::memory_info::{self, MemoryInfo};
use crate::pairs::Pairs;
use crate::session::Session;
use crate::status::{Result, status};

const ALIGNMENT: usize = 64;

#[repr(C)]
pub struct HeapAllocator {
    functions: OrtAllocator,
    /// `None` in the default allocator, which is never released.
    info: Option<MemoryInfo>,
}

handle!(HeapAllocator, OrtAllocator);

static DEFAULT: HeapAllocator = HeapAllocator {
    functions: OrtAllocator {
        version: crate::API_VERSION,
        Alloc: Some(heap_allocate),
        Free: Some(heap_free),
        Info: Some(heap_info),
        Reserve: Some(heap_reserve),
        GetStats: None,
        AllocOnStream: None,
        Shrink: None,
    },
    info: None,
};

// These use the C library's heap, as ONNX Runtime does, since some programs pass what they get to `free`.
extern "system" fn heap_allocate(_: *mut OrtAllocator, size: usize) -> *mut c_void {
    let Some(size) = size.max(1).checked_next_multiple_of(ALIGNMENT) else { return ptr::null_mut() };
    // SAFETY: the alignment is a power of two, and the size a multiple of it.
    #[cfg(unix)]
    return unsafe { libc::aligned_alloc(ALIGNMENT, size) };
    // SAFETY: the alignment is a power of two.
    #[cfg(windows)]
    return unsafe { libc::aligned_malloc(size, ALIGNMENT) };
}

extern "system" fn heap_reserve(this: *const OrtAllocator, size: usize) -> *mut c_void {
    heap_allocate(this.cast_mut(), size)
}

unsafe extern "system" fn heap_free(_: *mut OrtAllocator, memory: *mut c_void) {
    #[cfg(windows)]
    use libc::aligned_free as free;
    #[cfg(unix)]
    use libc::free;
    // SAFETY: it is null, or from `heap_allocate`.
    unsafe { free(memory) }
}

unsafe extern "system" fn heap_info(this: *const OrtAllocator) -> *const OrtMemoryInfo {
    // SAFETY: only a `HeapAllocator` has this function.
    unsafe { this.cast::<HeapAllocator>().as_ref() }
        .and_then(|this| this.info.as_ref())
        .unwrap_or(&memory_info::CPU)
        .lend()
}

/// Any allocator. The header has its owner keep it alive for as long as its memory is used.
#[derive(Clone, Copy)]
pub struct Allocator(NonNull<OrtAllocator>);

impl Argument<*mut OrtAllocator> for Allocator {
    type Raw = *mut OrtAllocator;

    unsafe fn new(raw: Self::Raw) -> Result<Self, &'static str> {
        NonNull::new(raw).map(Self).ok_or("is null")
    }
}

impl Argument<*const OrtAllocator> for Allocator {
    type Raw = *mut OrtAllocator;

    unsafe fn new(raw: Self::Raw) -> Result<Self, &'static str> {
        NonNull::new(raw).map(Self).ok_or("is null")
    }
}

// The struct of an older caller ends after `Info`, so no reference is made to the whole of one.
impl Allocator {
    pub fn is_ours(self) -> bool {
        // SAFETY: every version has this field.
        unsafe { (*self.0.as_ptr()).Alloc }
            .zip(DEFAULT.functions.Alloc)
            .is_some_and(|(a, b)| ptr::fn_addr_eq(a, b))
    }

    pub fn allocate(self, size: usize) -> Result<NonNull<c_void>> {
        // SAFETY: the function takes its own allocator.
        let memory =
            unsafe { (*self.0.as_ptr()).Alloc.map(|allocate| allocate(self.0.as_ptr(), size.max(1))) };
        memory.and_then(NonNull::new).ok_or_else(|| status!(FAIL, "the allocator did not give {size} bytes"))
    }

    /// # Safety
    /// The memory must be this allocator's, and not be used again.
    pub unsafe fn free(self, memory: *mut c_void) {
        // SAFETY: as the caller promises.
        unsafe { (*self.0.as_ptr()).Free.map(|free| free(self.0.as_ptr(), memory)) };
    }

    pub fn info(&self) -> &MemoryInfo {
        // SAFETY: the function takes its own allocator, and gives an object that this library made.
        let info = unsafe {
            (*self.0.as_ptr()).Info.and_then(|info| info(self.0.as_ptr()).cast::<MemoryInfo>().as_ref())
        };
        info.unwrap_or(&memory_info::CPU)
    }

    /// A copy for the caller to free, or null if there are no items.
    pub fn array<T: Copy>(self, items: &[T]) -> Result<*mut T> {
        if items.is_empty() {
            return Ok(ptr::null_mut());
        }
        let memory = self.allocate(size_of_val(items))?.as_ptr();
        // SAFETY: the new memory has room for the items.
        unsafe { memory.cast::<u8>().copy_from_nonoverlapping(items.as_ptr().cast(), size_of_val(items)) };
        Ok(memory.cast())
    }

    /// Hands a copy of a text to the caller, who will free it.
    pub fn give(self, text: impl AsRef<[u8]>, out: &Out<*mut c_char>) -> Result<()> {
        self.string(text).map(|copy| out.set(copy))
    }

    pub fn strings(self, texts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<*mut *mut c_char> {
        self.array(&texts.into_iter().map(|text| self.string(text)).collect::<Result<Vec<_>>>()?)
    }

    fn string(self, text: impl AsRef<[u8]>) -> Result<*mut c_char> {
        self.array(&[text.as_ref(), &[0]].concat()).map(<*mut _>::cast)
    }
}

pub fn default() -> Allocator {
    Allocator(NonNull::from(&DEFAULT).cast())
}

pub fn create(info: &MemoryInfo, out: New<HeapAllocator>) -> Result<()> {
    info.check_usable()
        .map(|()| out.give(HeapAllocator { functions: DEFAULT.functions, info: Some(info.clone()) }))
}

fn release(Raw(raw): Raw<*mut OrtAllocator>) {
    if NonNull::new(raw).map(Allocator).is_some_and(Allocator::is_ours) && raw != default().0.as_ptr() {
        // SAFETY: it is from `create`.
        drop(unsafe { Box::from_raw(raw.cast::<HeapAllocator>()) });
    }
}

/// The settings of an arena. A session pools its own memory, so it needs none.
pub struct ArenaConfig;

handle!(ArenaConfig, OrtArenaCfg);

type Texts = Array<*const c_char>;

exports![
    GetAllocatorWithDefaultOptions = |out: Out<*mut OrtAllocator>| out.set(default().0.as_ptr()),
    CreateAllocator = |_: &Session, info: &MemoryInfo, out: New<HeapAllocator>| create(info, out),
    ReleaseAllocator = release,
    AllocatorAlloc = |allocator: Allocator, size: usize, out: Out<*mut c_void>| allocator
        .allocate(size)
        .map(|memory| out.set(memory.as_ptr())),
    // SAFETY: the header asks that of the caller.
    AllocatorFree = |allocator: Allocator, Raw(memory): Raw<*mut c_void>| unsafe { allocator.free(memory) },
    AllocatorGetInfo = |allocator: Allocator, out: Lent<MemoryInfo>| out.set(allocator.info()),
    AllocatorGetStats = |_: Allocator, out: New<Pairs>| out.give(Pairs::default()),
    GetSharedAllocator = |_: &Environment, info: &MemoryInfo, out: Out<*mut OrtAllocator>| out
        .set(info.check_usable().map_or(ptr::null_mut(), |()| default().0.as_ptr())),
    CreateAndRegisterAllocator =
        |_: &Environment, info: &MemoryInfo, _: Option<&ArenaConfig>| info.check_usable(),
    CreateAndRegisterAllocatorV2 = |_: &Environment,
                                    _: &str,
                                    info: &MemoryInfo,
                                    _: Option<&ArenaConfig>,
                                    _: Texts,
                                    _: Texts,
                                    _: usize| info.check_usable(),
    RegisterAllocator = |_: &Environment, _: Allocator| (),
    UnregisterAllocator = |_: &Environment, _: &MemoryInfo| (),
    CreateArenaCfg = |_: usize, _: i32, _: i32, _: i32, out: New<ArenaConfig>| out.give(ArenaConfig),
    CreateArenaCfgV2 = |_: Texts, _: Array<usize>, _: usize, out: New<ArenaConfig>| out.give(ArenaConfig),
    ReleaseArenaCfg = drop::<Option<Box<ArenaConfig>>>,
];
