// Registers the functions of crates/r, which savvy exports as savvy_NAME__ffi, for .Call.

#include <stdint.h>

#include <R_ext/Rdynload.h>
#include <Rinternals.h>

// R's errors jump, which must not happen over Rust's frames. So savvy returns a failure, marked in the pointer's lowest
// bit: either a message, or the token of a jump that it has held up.
static SEXP resume(SEXP result) {
    if (!((uintptr_t)result & 1)) return result;
    SEXP failure = (SEXP)((uintptr_t)result - 1);
    if (TYPEOF(failure) == CHARSXP) Rf_errorcall(R_NilValue, "%s", CHAR(failure));
    R_ContinueUnwind(failure);
}

// Each function, with its number of arguments.
#define FUNCTIONS(X)      \
    X(load_file, 2)       \
    X(load_bytes, 2)      \
    X(close_model, 1)     \
    X(parameter_count, 1) \
    X(describe, 1)        \
    X(read_weight, 3)     \
    X(prepare, 1)         \
    X(run, 5)             \
    X(verify, 3)          \
    X(load_test_data, 2)

#define ARGUMENTS_1(T) T a
#define ARGUMENTS_2(T) T a, T b
#define ARGUMENTS_3(T) T a, T b, T c
#define ARGUMENTS_5(T) T a, T b, T c, T d, T e

#define DEFINE(name, n)                            \
    SEXP savvy_##name##__ffi(ARGUMENTS_##n(SEXP)); \
    static SEXP call_##name(ARGUMENTS_##n(SEXP)) { return resume(savvy_##name##__ffi(ARGUMENTS_##n())); }
FUNCTIONS(DEFINE)

#define ENTRY(name, n) {#name, (DL_FUNC)&call_##name, n},
static const R_CallMethodDef entries[] = {FUNCTIONS(ENTRY){NULL, NULL, 0}};

void R_init_sardonyx(DllInfo *dll) {
    R_registerRoutines(dll, NULL, entries, NULL, NULL);
    R_useDynamicSymbols(dll, FALSE);
    R_forceSymbols(dll, TRUE);
}
