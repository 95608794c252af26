//! Strided views against plain indexing.

use half::{bf16, f16};
use logitdiff_core::internal::run_from_tensors;
use logitdiff_files::tensor::{Element, Tensor, Tensors};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn encode(name: &str, value: f32) -> Vec<u8> {
    match name {
        "float64" => f64::from(value).to_ne_bytes().into(),
        "float32" => value.to_ne_bytes().into(),
        "float16" => f16::from_f32(value).to_ne_bytes().into(),
        _ => bf16::from_f32(value).to_ne_bytes().into(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn foreign_memory_reads_right_with_any_strides_and_alignment(
        name in prop::sample::select(&["float64", "float32", "float16", "bfloat16"]),
        shape in (1..4_usize, 1..4_usize, 1..40_usize),
        steps in (-50..50_isize, -50..50_isize, -2..3_isize),
        misalignment in 0..3_usize,
    ) {
        let value = |index: isize| (index % 251) as f32;
        let element = Element::from_name(name);
        let memory: Vec<u8> = vec![0; misalignment].into_iter().chain((0..600).flat_map(|index| encode(name, value(index)))).collect();
        let first = memory[misalignment + 300 * element.size()..].as_ptr() as usize;
        let strides = [steps.0, steps.1, steps.2].map(|step| step * element.size() as isize);
        // SAFETY: the steps reach less than 300 elements either way, and the owner keeps the memory.
        let tensor = unsafe { Tensor::from_foreign("array", first as _, element, &<[usize; 3]>::from(shape), &strides, Arc::new(memory)) };
        let tensors = Tensors { views: [("logits".to_owned(), tensor.unwrap())].into(), ..Tensors::default() };
        let run = run_from_tensors("array", tensors, &ReadOptions::default()).unwrap();
        prop_assert_eq!(run.sequences.len(), shape.0);
        for (b, sequence) in (0..).zip(&run.sequences) {
            let row = |t| (0..shape.2 as isize).map(|v| value(300 + b * steps.0 + t * steps.1 + v * steps.2)).collect();
            prop_assert_eq!(dense(sequence), (0..shape.1 as isize).map(row).collect::<Vec<Vec<f32>>>());
        }
    }
}

#[test]
fn a_fortran_file_larger_than_a_block_keeps_every_value_in_place() {
    let (batch, rows, width) = (2, 35, 31_000);
    let data: Vec<f64> = (0..batch * rows * width).map(|index| index as f64).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        npy(
            "<f8",
            "True",
            &format!("{batch}, {rows}, {width}"),
            bytemuck::cast_slice(&data),
        ),
    )
    .unwrap();
    for (b, sequence) in open(file.path()).sequences.iter().enumerate() {
        for (t, row) in dense(sequence).into_iter().enumerate() {
            assert!(
                row.into_iter()
                    .eq((0..width).map(|v| (b + batch * (t + rows * v)) as f32)),
                "{b}, {t}"
            );
        }
    }
}

#[test]
fn float64_is_given_without_loss() {
    let run = from_bytes(npy(
        ">f8",
        "False",
        "2,",
        &[0.1_f64, 0.2].map(f64::to_be_bytes).concat(),
    ))
    .unwrap();
    let Scores::Dense(rows) = &run.sequences[0].scores else {
        panic!("not dense")
    };
    assert_eq!(rows.read_f64(0).unwrap(), [0.1, 0.2]);
}
