# Every target creates .conda/ first if it is missing or older than its recipe.
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))) $(MAMBA_EXE) $(CONDA_EXE))
CORES ?= all
BIN := .conda/bin
READY := .conda/.ready
SLURM_PLUGINS := snakemake-executor-plugin-slurm==2.8.0 snakemake-executor-plugin-slurm-jobstep==0.6.1
# Each test worker, benchmark and validation job has one core, and idle BLAS threads spin.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
# The benchmarks and the validation share the tests' tables.
SIMULATING := PYTHONPATH=tests $(ONE_THREAD)

# Packages in the user's home must not shadow the pinned ones.
export PYTHONNOUSERSITE := 1
# Without cached bytecode, every job compiles the package again.
unexport PYTHONDONTWRITEBYTECODE

# $(call environment,PREFIX,FILE)
define environment
	@test -n "$(CONDA)" || { echo "Install micromamba, mamba or conda, then run make again." >&2; exit 1; }
	rm -rf $(1)
	"$(CONDA)" env create --yes --quiet --prefix "$(CURDIR)/$(1)" --file $(2)
endef

.PHONY: paper quick test lint test-slurm validate validate-matrix bench

paper: $(READY)
	$(BIN)/snakemake --cores $(CORES)

quick: $(READY)
	$(BIN)/snakemake --cores $(CORES) --config quick=true

test: lint
	$(ONE_THREAD) $(BIN)/pytest --numprocesses 2 --dist loadfile --ignore tests/slurm

# The executor stays out of the environment: with a Slurm that does not answer, it delays every run.
test-slurm: $(READY)
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target .conda/slurm $(SLURM_PLUGINS)
	PYTHONPATH="$(CURDIR)/.conda/slurm" tests/slurm/with-slurm.sh $(BIN)/pytest tests/slurm

validate: $(READY)
	$(SIMULATING) $(BIN)/snakemake --snakefile validation/Snakefile --cores $(CORES) --keep-going

validate-matrix: $(READY)
	$(ONE_THREAD) $(BIN)/python -m validation.matrix results/validation/matrix \
		$(if $(filter all,$(CORES)),,--cores $(CORES)) $(OPTIONS)

bench: $(READY) .conda-bench/.ready
	$(SIMULATING) $(BIN)/python -m benchmarks $(CASES)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/snakefmt --check Snakefile workflow validation/Snakefile

$(READY): environment.yml
	$(call environment,.conda,environment.yml)
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	touch $@

.conda-bench/.ready: benchmarks/environment.yml benchmarks/environment-polca.yml
	$(call environment,.conda-bench,benchmarks/environment.yml)
	$(call environment,.conda-bench/polca,benchmarks/environment-polca.yml)
	touch $@
