# Checks the proofs, lists their axioms, and compiles the extracted checker as build/outward-proved.
COQ := -Q build/theories Outward
COQC := coqc -q -noglob -w -ambiguous-paths,-extraction
THEORIES := $(filter-out theories/Extract.v,$(wildcard theories/*.v))
DRIVER := big.ml proved.ml reader.ml hints.ml nodes.ml pairs.ml bounds.ml cholesky.ml forms.ml models.ml search.ml main.ml

.PHONY: all axioms
.DELETE_ON_ERROR:
all: axioms build/outward-proved

build/theories/%.vo: theories/%.v
	$(COQC) $(COQ) -o $@ $<

build/order: $(THEORIES)
	mkdir -p build/theories
	coqdep -Q theories Outward $^ | sed -E 's|theories/[A-Za-z]+\.vo|build/&|g' > $@
include build/order

# Coq lists all that the theorems assume. Anything that is admitted would be among it.
build/axioms.txt: build/theories/Theorems.vo
	echo 'From Outward Require Import Theorems.' > build/Axioms.v
	echo "Definition all := ($$(sed -nE 's/^Theorem ([a-z_]+).*/@\1,/p' theories/Theorems.v) tt)." >> build/Axioms.v
	echo 'Print Assumptions all.' >> build/Axioms.v
	$(COQC) $(COQ) build/Axioms.v > build/assumptions.txt
	sed -nE '/^Axioms:/d; s/^([^ ]+).*/\1/p' build/assumptions.txt | LC_ALL=C sort > $@

axioms: build/axioms.txt
	cat $<
	diff axioms.txt $<

build/proved.ml: theories/Extract.v build/theories/Theorems.vo
	cd build && $(COQC) -Q theories Outward -o theories/Extract.vo ../$< && rm proved.mli

build/outward-proved: build/proved.ml $(wildcard driver/*.ml)
	cp driver/*.ml build
	cd build && ocamlfind ocamlopt -w -a -inline 100 -package unix,zarith -linkpkg $(DRIVER) -o outward-proved
