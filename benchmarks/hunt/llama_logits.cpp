// Writes a GGUF model's logits to standard output, in fp32, for each token on standard input.
//
//     llama_logits MODEL < CHUNKS
//
// Each line holds the ids of one chunk, which follows those before it through the cache. An empty line ends a sequence.

#include <cstdio>
#include <iostream>
#include <iterator>
#include <sstream>
#include <string>
#include <vector>

#include "llama.h"

constexpr int MOST_TOKENS = 512;

static llama_context * context_in_fp32(llama_model * model) {
    llama_context_params settings = llama_context_default_params();
    settings.n_ctx = settings.n_batch = settings.n_ubatch = MOST_TOKENS;
    settings.n_threads = settings.n_threads_batch = 1;
    settings.type_k = settings.type_v = GGML_TYPE_F32;
    settings.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
    // As llama-server has it: a window's cache is no longer than it must be.
    settings.swa_full = false;
    return llama_init_from_model(model, settings);
}

static bool write_logits(llama_context * context, std::vector<llama_token> ids, int vocabulary) {
    std::vector<int8_t> is_wanted(ids.size(), true);
    llama_batch batch = llama_batch_get_one(ids.data(), ids.size());
    batch.logits = is_wanted.data();
    if (llama_decode(context, batch) != 0) {
        return false;
    }
    for (size_t row = 0; row < ids.size(); row++) {
        std::fwrite(llama_get_logits_ith(context, row), sizeof(float), vocabulary, stdout);
    }
    return true;
}

int main(int count, char ** arguments) {
    if (count != 2) {
        return 2;
    }
    ggml_backend_load_all();
    llama_model_params settings = llama_model_default_params();
    settings.n_gpu_layers = 0;
    llama_model * model = llama_model_load_from_file(arguments[1], settings);
    llama_context * context = model ? context_in_fp32(model) : nullptr;
    if (!context) {
        return 1;
    }
    const int vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model));
    for (std::string line; std::getline(std::cin, line);) {
        std::istringstream words(line);
        const std::vector<llama_token> ids(std::istream_iterator<llama_token>(words), {});
        if (ids.empty()) {
            llama_memory_clear(llama_get_memory(context), true);
        } else if (!write_logits(context, ids, vocabulary)) {
            return 1;
        }
    }
    llama_free(context);
    llama_model_free(model);
}
