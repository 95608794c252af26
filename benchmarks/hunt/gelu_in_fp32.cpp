// Linked into llama_logits, these take the place of ggml's GELU, which on a CPU is a table of fp16 values.

#include "ggml.h"

// The tanh form, written with a sigmoid: x * sigmoid(2 * sqrt(2 / pi) * (x + 0.044715 * x^3)).
ggml_tensor * ggml_gelu(ggml_context * graph, ggml_tensor * input) {
    ggml_tensor * x = ggml_cont(graph, input);
    ggml_tensor * cube = ggml_mul(graph, ggml_sqr(graph, x), x);
    ggml_tensor * sum = ggml_add(graph, x, ggml_scale(graph, cube, 0.044715f));
    return ggml_mul(graph, x, ggml_sigmoid(graph, ggml_scale(graph, sum, 1.5957691216f)));
}

ggml_tensor * ggml_geglu_split(ggml_context * graph, ggml_tensor * gate, ggml_tensor * up) {
    return ggml_mul(graph, ggml_gelu(graph, gate), up);
}
