# The long runs behind docs/evidence.md. Each resumes, and writes a folder under RESULTS.
#
#   make reproduce                        the whole paper on Open Images; needs a network
#   make experiment DATA=dir WEIGHTS=file the same protocol on a folder of your own
#   make readings DATA=dir                other readings of BWA, on the validation split

DATA ?= $(if $(IFEF_TEST_DATA),$(IFEF_TEST_DATA)/five)
WEIGHTS ?=
RESULTS ?= ifef-results
EXPLAIN ?= yes
READING_SEEDS ?= 42

EXPERIMENT = $(BIN)/ifef experiment $(if $(WEIGHTS),--weights "$(WEIGHTS)")
ON_DATA = $(EXPERIMENT) --data "$(or $(DATA),$(error Set DATA to a folder of images))"
PAPER = --methods baseline,bwa,bwa-cell $(if $(filter no,$(EXPLAIN)),--no-explain)
READING = --split val --seeds $(READING_SEEDS) --no-explain

.PHONY: reproduce experiment readings

reproduce: install-dev
	$(BIN)/ifef prepare open-images --classes person,cat,dog,chair,table --per-class 1398 \
		--seed 42 --out "$(RESULTS)/open-images"
	$(EXPERIMENT) --data "$(RESULTS)/open-images" $(PAPER) --out "$(RESULTS)/paper"

experiment: install-dev
	$(ON_DATA) $(PAPER) --out "$(RESULTS)/experiment"

readings: install-dev
	$(ON_DATA) $(READING) --out "$(RESULTS)/noise" \
		--methods baseline,bwa,bwa:noise_as_variance=true,bwa:noise=0.02
	$(ON_DATA) $(READING) --out "$(RESULTS)/fine-tuned" --methods baseline,bwa --fine-tune 1

# Every training method, by five-fold cross-validation over train and val.
LEAGUE_SEEDS ?= 42
LEAGUE = baseline,bwa,bwa-cell,bwa-adaptive,reweight,group-dro,last-layer,differential,infofair
LEAGUE := $(LEAGUE),sufficiency,game,groupfair,chi-square-dro,arl,blind-pareto

.PHONY: league

league: install-dev
	$(ON_DATA) --folds 5 --seeds $(LEAGUE_SEEDS) --methods $(LEAGUE) --out "$(RESULTS)/league"
	$(ON_DATA) --folds 5 --seeds 42 --out "$(RESULTS)/ablation" \
		--methods baseline,bwa-adaptive:pressure=0:fill=0,bwa-adaptive:fill=0,bwa-adaptive
	$(ON_DATA) --seeds 42,123 --methods baseline,bwa-adaptive --no-explain \
		--out "$(RESULTS)/league-test"

# The gate's rates in docs/evidence.md. It fails if one is outside its goal.
GATE_RUNS ?= 200

.PHONY: gate-rates

gate-rates: install-dev
	$(BIN)/python -m experiments.gate_rates --runs $(GATE_RUNS)
