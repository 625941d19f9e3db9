"""What `td.audit` reports on the architectures of transformers, which must be installed. Nothing is downloaded."""

import importlib
import warnings

import typeddev as td

ARCHITECTURES = """
albert bart beit bert bloom clip codegen convnext ctrl deberta-v2 dinov2 distilbert electra encodec falcon gemma2 gpt2
gpt_neox gptj hubert llama longformer m2m_100 mamba marian mistral mixtral opt phi3 qwen2 qwen3 reformer resnet roberta
sam2 segformer speecht5 swin t5 vit wav2vec2 whisper xglm xlnet
""".split()  # noqa: SIM905


def main() -> None:
    warnings.simplefilter("ignore")
    transformers = importlib.import_module("transformers")
    transformers.logging.set_verbosity_error()
    build = td.init(transformers.AutoModel.from_config, device=td.meta())
    total = 0
    for name in ARCHITECTURES:
        for finding in td.audit(build(transformers.AutoConfig.for_model(name))):
            print(f"{name}: {finding}")
            total += 1
    print(f"{total} findings in {len(ARCHITECTURES)} architectures of transformers {transformers.__version__}")


if __name__ == "__main__":
    main()
