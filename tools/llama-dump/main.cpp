// Runs a GGUF model once, and dumps every node. With llama.cpp installed under $LLAMA:
//
//     g++ -std=c++17 -O2 main.cpp -o llama-dump -I$LLAMA/include -L$LLAMA/lib -Wl,-rpath,$LLAMA/lib -lllama -lggml -lggml-base

#include <algorithm>
#include <charconv>
#include <sstream>

#include "llama-dump.h"

namespace {

const char * const USAGE = R"(usage: llama-dump -m MODEL.gguf (--tokens IDS | --text TEXT) -o DUMP.safetensors [OPTION]...

  --tokens IDS          token ids, between commas or spaces
  --text TEXT           text for the model's tokenizer, which adds its special tokens
  --flash-attn on|off   off by default, which shows the inside of attention
  --cache-type TYPE     of the keys and the values: f16 (the default), f32, bf16, q8_0 and so on
  --gpu-layers N        0 by default
  --threads N           4 by default
  --last-step           fill the cache with all tokens but the last, and dump only the step that decodes that one
  --verbose             show llama.cpp's whole log
)";

struct Options {
    std::string model, output, tokens, text;
    bool flash_attention = false, last_step = false, verbose = false;
    ggml_type cache_type = GGML_TYPE_F16;
    int gpu_layers = 0, threads = 4;
};

[[noreturn]] void fail(const std::string & cause, const std::string & next_step) {
    throw std::runtime_error(cause + ".\n" + next_step);
}

int number(const std::string & text, const std::string & flag, int least) {
    int value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size() || value < least) {
        fail(flag + " cannot take \"" + text + "\"", "Give a whole number from " + std::to_string(least) + " up.");
    }
    return value;
}

ggml_type cache_type(const std::string & name) {
    std::string known;
    for (const ggml_type type : { GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q8_0, GGML_TYPE_Q5_1,
                                  GGML_TYPE_Q5_0, GGML_TYPE_Q4_1, GGML_TYPE_Q4_0, GGML_TYPE_IQ4_NL }) {
        if (name == ggml_type_name(type)) {
            return type;
        }
        known += std::string(known.empty() ? "" : ", ") + ggml_type_name(type);
    }
    fail("--cache-type cannot take \"" + name + "\"", "Give one of " + known + ".");
}

bool is_on(const std::string & text) {
    if (text != "on" && text != "off") {
        fail("--flash-attn cannot take \"" + text + "\"", "Give on or off.");
    }
    return text == "on";
}

Options parse(const std::vector<std::string> & arguments) {
    Options options;
    for (size_t index = 0; index < arguments.size(); ++index) {
        const std::string & flag = arguments[index];
        const auto value = [&] {
            if (++index == arguments.size()) {
                fail(flag + " has no value", USAGE);
            }
            return arguments[index];
        };
        if (flag == "-m" || flag == "--model") options.model = value();
        else if (flag == "-o" || flag == "--output") options.output = value();
        else if (flag == "--tokens") options.tokens = value();
        else if (flag == "--text") options.text = value();
        else if (flag == "--flash-attn") options.flash_attention = is_on(value());
        else if (flag == "--cache-type") options.cache_type = cache_type(value());
        else if (flag == "--gpu-layers") options.gpu_layers = number(value(), flag, 0);
        else if (flag == "--threads") options.threads = number(value(), flag, 1);
        else if (flag == "--last-step") options.last_step = true;
        else if (flag == "--verbose") options.verbose = true;
        else fail("there is no option " + flag, USAGE);
    }
    if (options.model.empty() || options.output.empty() || options.tokens.empty() == options.text.empty()) {
        fail("it needs a model, an output, and either tokens or text", USAGE);
    }
    return options;
}

std::vector<llama_token> tokenize(const std::string & text, const llama_vocab * vocab) {
    if (llama_vocab_type(vocab) == LLAMA_VOCAB_TYPE_NONE) {
        fail("the model has no tokenizer", "Give its input with --tokens.");
    }
    std::vector<llama_token> tokens(-llama_tokenize(vocab, text.data(), text.size(), nullptr, 0, true, true));
    llama_tokenize(vocab, text.data(), text.size(), tokens.data(), tokens.size(), true, true);
    return tokens;
}

std::vector<llama_token> read_tokens(std::string list, int vocabulary) {
    std::replace_if(list.begin(), list.end(), [](char letter) { return std::strchr(",[]", letter); }, ' ');
    std::istringstream words(list);
    std::vector<llama_token> tokens;
    for (std::string word; words >> word;) {
        tokens.push_back(number(word, "--tokens", 0));
        if (tokens.back() >= vocabulary) {
            fail("the model has no token " + word, "Give ids below " + std::to_string(vocabulary) + ".");
        }
    }
    return tokens;
}

// Asks for every token's logits, since llama.cpp drops the other rows within the last layer.
void decode(llama_context * context, const std::vector<llama_token> & tokens, int first, int end) {
    std::vector<llama_token> own(tokens.begin() + first, tokens.begin() + end);
    std::vector<int8_t> wants_logits(own.size(), 1);
    llama_batch batch = llama_batch_get_one(own.data(), own.size());
    batch.logits = wants_logits.data();
    if (const int status = llama_decode(context, batch)) {
        fail("llama_decode returned " + std::to_string(status), "Run it again with --verbose.");
    }
}

void log_errors(ggml_log_level level, const char * text, void *) {
    if (level == GGML_LOG_LEVEL_ERROR) {
        std::fputs(text, stderr);
    }
}

void run(const Options & options) {
    if (!options.verbose) {
        llama_log_set(log_errors, nullptr);
    }
    ggml_backend_load_all();
    llama_backend_init();

    llama_model_params model_params = llama_model_default_params();
    model_params.n_gpu_layers = options.gpu_layers;
    const std::unique_ptr<llama_model, decltype(&llama_model_free)> model(
        llama_model_load_from_file(options.model.c_str(), model_params), llama_model_free);
    if (!model) {
        fail("llama.cpp cannot load " + options.model, "Give a GGUF file that this version of llama.cpp runs.");
    }
    const llama_vocab * vocab = llama_model_get_vocab(model.get());
    const int vocabulary = llama_vocab_n_tokens(vocab);
    const auto tokens = options.text.empty() ? read_tokens(options.tokens, vocabulary) : tokenize(options.text, vocab);
    const int count = tokens.size();
    if (count == 0) {
        fail("there are no tokens", "Give a few dozen.");
    }

    // One batch makes one graph, and the smallest context keeps the views of the cache small.
    llama_context_params params = llama_context_default_params();
    params.n_ctx = params.n_batch = params.n_ubatch = count;
    params.n_threads = params.n_threads_batch = options.threads;
    params.flash_attn_type = options.flash_attention ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    params.type_k = params.type_v = options.cache_type;
    params.op_offload = options.gpu_layers > 0;
    logitdiff::Dump dump;
    dump.attach(params);
    const std::unique_ptr<llama_context, decltype(&llama_free)> context(llama_init_from_model(model.get(), params),
                                                                        llama_free);
    if (!context) {
        fail("llama.cpp refuses these settings", "A quantised cache needs --flash-attn on. --verbose shows more.");
    }

    const int first_dumped = options.last_step ? count - 1 : 0;
    if (first_dumped > 0) {
        dump.recording = false;
        decode(context.get(), tokens, 0, first_dumped);
        dump.recording = true;
    }
    decode(context.get(), tokens, first_dumped, count);
    dump.save(options.output, tokens, llama_get_logits(context.get()), count - first_dumped, vocabulary);
}

}  // namespace

int main(int argc, char ** argv) {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    if (arguments.size() == 1 && (arguments[0] == "-h" || arguments[0] == "--help")) {
        std::fputs(USAGE, stdout);
        return 0;
    }
    try {
        run(parse(arguments));
        return 0;
    } catch (const std::exception & error) {
        std::fprintf(stderr, "error: %s\n", error.what());
        return 2;
    }
}
