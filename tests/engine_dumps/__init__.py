"""Dumps of real engines, correct or with one op spoiled while the engine runs, so that the error flows on.

    engine = llama_cpp.LlamaCpp(llama_cpp.build(folder), llama_cpp.write_llama(model, folder / "model.gguf"))
    engine = mlx_lm_models.Mlx(model, "bf16")
    engine = onnx_runtime.OnnxRuntime(onnx_runtime.export(model, folder / "model.onnx", "fp16"))

    engine.dump(good, tokens)
    engine.dump(bad, tokens, Fault("scale", "head").changes(read_dump(good), ["Qcur-1/rope"], head_size=16))

`model` is a folder of transformers. Each engine is in a file of its own, so that only its library is imported.
"""

from .faults import Fault as Fault
from .reading import copies_of as copies_of
from .reading import read_dump as read_dump
