ENGINE ?=
TARGET ?= cuda
TARGETS ?= cpu
IMAGE ?= ifef$(if $(filter-out cuda,$(TARGET)),:$(TARGET))

# The two builds of ONNX Runtime overwrite each other, so the GPU one gets its own environment.
GPU_VENV ?= .venv-gpu
GPU_INSTALL = $(UV) pip install --quiet --python $(GPU_VENV)/bin/python --compile-bytecode
TENSORRT ?= yes

.PHONY: docker install-gpu test-gpu test-image lint-ci lock-images

docker:
	$(or $(ENGINE),docker) build --target $(TARGET) --tag $(IMAGE) .

install-gpu: $(GPU_VENV)/.cuda $(if $(filter yes,$(TENSORRT)),$(GPU_VENV)/.tensorrt)

$(GPU_VENV)/.cuda: requirements/gpu.lock pyproject.toml | $(UV)
	$(UV) venv --quiet --allow-existing --python $(BIN)/python $(GPU_VENV)
	$(GPU_INSTALL) --no-deps -r $<
	$(GPU_INSTALL) --no-deps -e .
	touch $@

$(GPU_VENV)/.tensorrt: requirements/tensorrt.lock | $(GPU_VENV)/.cuda
	$(GPU_INSTALL) --no-deps -r $<
	touch $@

test-gpu: install-gpu
	$(GPU_INSTALL) -c requirements/dev.lock pytest hypothesis
	$(GPU_VENV)/bin/pytest -m gpu -rs tests/inference/runtime/gpu tests/inference/runners/test_batching.py

test-image: install-dev
	IFEF_IMAGE_ENGINE="$(ENGINE)" IFEF_IMAGE_TARGETS="$(TARGETS)" \
	  $(BIN)/pytest -m image -rs tests/delivery/test_image.py

lint-ci:
	hadolint Dockerfile
	actionlint
	shellcheck docker/*.sh .github/action/*.sh

# Run it after `make lock`. The GPU build of ONNX Runtime takes the version of the CPU build.
lock-images: LOCK += --generate-hashes -c requirements/dev.lock
lock-images: | $(UV)
	$(LOCK) pyproject.toml --extra s3 -o requirements/cpu.lock
	sed -n 's/^onnxruntime==/onnxruntime-gpu[cuda,cudnn]==/p' requirements/dev.lock \
	  | $(LOCK) pyproject.toml - --extra ray --no-emit-package onnxruntime \
	    -o requirements/gpu.lock
	echo "tensorflow[and-cuda]; sys_platform == 'linux' and platform_machine == 'x86_64'" \
	  | $(LOCK) pyproject.toml - --extra train -o requirements/train.lock
