use super::*;
use crate::DType::*;

const INF: f32 = f32::INFINITY;
const NAN: f32 = f32::NAN;

fn round_trip<const N: usize>(values: [f32; N], dtype: DType, rounding: Rounding) -> std::string::String {
    let mut narrow = Tensor::zeros(dtype, &[N]).unwrap();
    Tensor::vector(values.to_vec()).cast_to_bytes(dtype, rounding, narrow.bytes_mut().unwrap()).unwrap();
    format!("{:?}", narrow.cast(F32).unwrap().as_slice::<f32>().unwrap())
}

fn strings(texts: &[&str]) -> Tensor {
    Tensor::from_strings(&[texts.len()], texts.iter().map(|text| text.to_string()).collect()).unwrap()
}

#[test]
fn every_narrow_code_survives_widening() {
    for &dtype in DType::ALL.iter().filter(|dtype| dtype.size() == 1 && **dtype != Bool) {
        let codes: Vec<u8> = (0..1usize << dtype.bits()).map(|code| code as u8).collect();
        let wide = Tensor::from_bytes(dtype, &[codes.len()], &codes).unwrap().cast(F64).unwrap();
        let back = wide.cast(dtype).unwrap();
        for ((code, back), value) in zip(&codes, back.bytes()).zip(wide.as_slice::<f64>().unwrap()) {
            assert!(code == back || !value.is_finite(), "{dtype}: {code} is {value}, which gives {back}");
        }
    }
}

#[test]
fn small_floats_follow_the_tables_of_the_standard() {
    let values = [-0.0, NAN, INF, -1e9, 1.25, 1.75];
    let cases = [
        (F8E4M3Fn, true, [-0.0, NAN, 448.0, -448.0, 1.25, 1.75]),
        (F8E4M3Fn, false, [-0.0, NAN, NAN, NAN, 1.25, 1.75]),
        (F8E4M3Fnuz, true, [0.0, NAN, 240.0, -240.0, 1.25, 1.75]),
        (F8E4M3Fnuz, false, [0.0, NAN, NAN, NAN, 1.25, 1.75]),
        (F8E5M2, true, [-0.0, NAN, 57344.0, -57344.0, 1.25, 1.75]),
        (F8E5M2, false, [-0.0, NAN, INF, -INF, 1.25, 1.75]),
        (F8E5M2Fnuz, true, [0.0, NAN, 57344.0, -57344.0, 1.25, 1.75]),
        (F6E2M3, false, [-0.0, -0.0, 7.5, -7.5, 1.25, 1.75]),
        (F6E3M2, false, [-0.0, -0.0, 28.0, -28.0, 1.25, 1.75]),
        (F4E2M1, false, [-0.0, -0.0, 6.0, -6.0, 1.0, 2.0]),
    ];
    for (dtype, saturate, expected) in cases {
        let rounding = Rounding { saturate, ..Rounding::default() };
        assert_eq!(round_trip(values, dtype, rounding), format!("{expected:?}"), "{dtype}");
    }
}

#[test]
fn powers_of_two_round_as_asked() {
    let (values, least, most) = ([0.0, 1.25, 1.5, 2.0, INF], 2f64.powi(-127) as f32, 2f32.powi(127));
    let cases = [
        (PowerRounding::Up, true, [least, 2.0, 2.0, 2.0, most]),
        (PowerRounding::Down, true, [least, 1.0, 1.0, 2.0, most]),
        (PowerRounding::Nearest, false, [NAN, 1.0, 2.0, 2.0, NAN]),
    ];
    for (to_power, saturate, expected) in cases {
        assert_eq!(
            round_trip(values, F8E8M0, Rounding { saturate, to_power, wraps: false }),
            format!("{expected:?}")
        );
    }
}

#[test]
fn integers_wrap_and_floats_are_truncated() {
    let narrowed = Tensor::vector(vec![7i16, 8, -9, 200]).cast(I4).unwrap();
    assert_eq!(narrowed.cast(I8).unwrap(), Tensor::vector(vec![7i8, -8, 7, -8]));
    assert_eq!(round_trip([2.7, -2.7, 8.0], I4, Rounding::default()), "[2.0, -2.0, 0.0]");
}

#[test]
fn strings_are_read_and_written() {
    let floats = Tensor::vector(vec![314.15927, 1e-5, -INF, INF, NAN]);
    assert_eq!(floats.cast(String).unwrap(), strings(&["314.15927", "0.00001", "-INF", "INF", "NaN"]));
    assert_eq!(strings(&["314.15927", "1E-5", "-inf", "+INF", " nan"]).cast(F32).unwrap(), floats);
    let integers = strings(&["18446744073709551615", "100.5"]).cast(U64).unwrap();
    assert_eq!(integers, Tensor::vector(vec![u64::MAX, 100]));
    assert_eq!(strings(&["one"]).cast(I32).unwrap_err().message(), "cannot read \"one\" as an integer");
}

#[test]
fn every_pair_of_types_converts_unless_one_is_complex() {
    let is_complex = |dtype: DType| dtype.class() == TypeClass::Complex;
    for &from in DType::ALL {
        for &to in DType::ALL.iter().filter(|&&to| to != from) {
            let one = Tensor::scalar(1u8).cast(from).or_else(|_| Tensor::zeros(from, &[])).unwrap();
            let back = one.cast(to).and_then(|one| one.cast(U8)).ok();
            assert_eq!(
                back,
                (!is_complex(from) && !is_complex(to)).then(|| Tensor::scalar(1u8)),
                "{from} to {to}"
            );
        }
    }
}
