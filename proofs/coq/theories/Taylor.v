(** * Taylor models of a cell's variables

    Some variables get a symbol: each is the middle of its bounds, plus its radius times that symbol. Then each node in
    turn gets a model in the symbols. Degree 1 gives affine forms. With a higher degree, products cancel too. *)

From Outward Require Import Ranges Table Vectors Fixed Cell Pass Steps Series.

(** How to model a node: by multiplying the models of its factors, or by its lines after some steps. *)
Inductive treatment := Multiplied | ByLines (steps : list step).

(** Σ weight·variable, and polynomials whose squares may be taken from it. *)
Definition trial := (vector * list series)%type.

Record expansion := {
  degree : nat;
  symbols : list variable;
  expanded_nodes : list variable;
  treat : cell -> variable -> treatment;
  trials : table model -> list trial
}.

Section Taylor.
Variables (unit : positive) (p : program) (plan : expansion).
Let one := Zpos unit.

Definition middle (f : facts) : Z := floor (lo f + hi f) 2.
Definition radius (f : facts) : Z := (hi f - middle f)%Z.

Definition with_symbol (c : cell) (k : variable) (known : table model) : table model :=
  match get c k with Some f => set known k (exact (Times k (Whole (radius f)) (Whole (middle f)))) | None => known end.

Definition by_own_bounds (c : cell) (k : variable) : option model :=
  do f <- get c k; Some {| shape := Whole (middle f); slack := radius f |}.

Section Known.
Variables (c : cell) (known : table model).

Definition model_of (k : variable) : option model := match get known k with None => by_own_bounds c k | m => m end.

Fixpoint row_model (row : vector) : option model :=
  match row with
  | Zero => Some (exact (Whole 0))
  | Entry k a rest => do m <- model_of k; do n <- row_model rest; Some (model_sum (multiple a m) n)
  end.

Definition times_in_units (m n : model) : model := divided unit (model_product (degree plan) m n).

Fixpoint power_model (m : model) (n : nat) : model :=
  match n with O => m | S n => times_in_units m (power_model m n) end.

Definition by_multiplying (k : variable) : option model :=
  match node_at p k with
  | Some (Product a b) => do m <- model_of a; do n <- model_of b; Some (times_in_units m n)
  | Some (Apply (Power (S n)) a) => do m <- model_of a; Some (power_model m n)
  | _ => None
  end.

(** The lower line, plus at most the gap to the upper one. It gives up where the bounds are closer than the lines. *)
Definition by_lines (k : variable) : option model :=
  do f <- get c k;
  match below f, above f with
  | Line under l, Line over h =>
      do overlap <- by_bounds c (add under (times (-1) over)) (one * (l - h));
      do m <- (if (- overlap <=? one * (hi f - lo f))%Z then row_model under else None);
      let half := ceiling (- overlap) 2 in
      Some (divided unit (model_sum m {| shape := Whole (one * l + half); slack := half |}))
  | _, _ => None
  end.

(** A trial succeeds if the models show that its sum is above all that the cell's bounds allow. *)
Definition succeeds '((weights, roots) : trial) : bool :=
  let less root := model_sum (multiple (-1) (model_product (2 * degree plan) (exact root) (exact root))) in
  match (do m <- row_model weights; by_bounds c (times (-1) weights) (fst (model_span (fold_right less m roots)))) with
  | Some excess => negb (excess <=? 0)%Z
  | None => false
  end.

End Known.

Definition expand_node '((c, known) : cell * table model) (k : variable) : cell * table model :=
  let (c, found) :=
    match treat plan c k with
    | Multiplied => (c, by_multiplying c known k)
    | ByLines steps => let c := fold_left (apply_step unit p) steps c in (c, by_lines c known k)
    end in
  match found with Some m => (let (l, h) := model_span m in narrow c k l h, set known k m) | None => (c, known) end.

(** The narrowed cell, or nothing if a trial shows it to be empty. [none] is a table with no content, for its shape. *)
Definition expand (none : table model) (c : cell) : option cell :=
  let (c, known) := fold_left expand_node (expanded_nodes plan) (c, fold_right (with_symbol c) none (symbols plan)) in
  if existsb (succeeds c known) (trials plan known) then None else Some c.

(** ** Soundness *)

Variable v : valuation.
Hypothesis P : follows unit v p.
Let s := IZR (Zpos unit).
Let x := in_units unit v.
Notation contains := (contains unit v).

Lemma within_radius c k f : contains c -> get c k = Some f ->
  - IZR (radius f) <= x k - IZR (middle f) <= IZR (radius f).
Proof.
  intros C [? _]%C. destruct (floor_bounds (lo f + hi f) 2). unfold radius, middle, x. from_integers. lra.
Qed.

Lemma symbols_exist c : contains c -> exists e : valuation,
  (forall k, -1 <= e k <= 1) /\ forall k f, get c k = Some f -> x k = e k * IZR (radius f) + IZR (middle f).
Proof.
  intro C. exists (fun k => match get c k with Some f => (x k - IZR (middle f)) / IZR (radius f) | None => 0 end).
  split; [intro k; destruct (get c k) as [f|] eqn:F; [|lra] | intros k f F; rewrite F];
    apply (within_radius _ _ _ C) in F; (destruct (Req_dec (IZR (radius f)) 0) as [zero|];
    [unfold Rdiv; rewrite zero, Rinv_0 in *; lra|]); [|now field].
  split; apply Rmult_le_reg_r with (IZR (radius f)); unfold Rdiv; rewrite ?Rmult_assoc, ?Rinv_l; lra.
Qed.

Section Symbols.
Variable e : valuation.
Hypothesis small : forall k, -1 <= e k <= 1.
Let true_models := everywhere (fun k m => models e m (x k)).

Section Known.
Variables (c : cell) (known : table model).
Hypotheses (C : contains c) (K : true_models known).

Lemma model_of_sound k m : model_of c known k = Some m -> models e m (x k).
Proof.
  unfold model_of, by_own_bounds. destruct (get known k) eqn:M; [intros [= <-]; now apply K|].
  destruct (get c k) eqn:F; intros [= <-]. exact (within_radius _ _ _ C F).
Qed.

Lemma row_model_sound row : forall m, row_model c known row = Some m -> models e m (dot row x).
Proof.
  induction row; cbn [row_model dot]; intros m E; succeeded E; [apply (exact_sound e (Whole 0))|].
  auto using model_sum_sound, multiple_sound, model_of_sound.
Qed.

Lemma times_in_units_sound m n a b : models e m (s * a) -> models e n (s * b) ->
  models e (times_in_units m n) (s * (a * b)).
Proof.
  intros. apply (divided_sound _ small). fold s. replace (s * (s * (a * b))) with (s * a * (s * b)) by ring.
  now apply model_product_sound.
Qed.

Lemma by_multiplying_sound k m : by_multiplying c known k = Some m -> models e m (x k).
Proof.
  unfold by_multiplying. destruct (node_at p k) as [n|] eqn:N; [|discriminate]. apply (node_at_sound _ _ _ _ _ P) in N.
  destruct n as [|a b| |[| |[|n]| | | | | | | | | | | |] a| |]; try discriminate; intro E; succeeded E;
    unfold x, in_units.
  - rewrite N. apply times_in_units_sound; now apply model_of_sound.
  - rewrite (N I). clear N. cbn [value]. induction n; [rewrite pow_1; now apply model_of_sound|].
    apply (times_in_units_sound _ _ (v a) (v a ^ S n)); [now apply model_of_sound | easy].
Qed.

Lemma by_lines_sound k m : by_lines c known k = Some m -> models e m (x k).
Proof.
  unfold by_lines. destruct (get c k) as [f|] eqn:F; [|discriminate]. destruct (C _ _ F) as (_ & low & high).
  destruct (below f) as [|under l], (above f) as [|over h]; try discriminate.
  destruct (by_bounds _ _ _) as [overlap|] eqn:O; [|discriminate]. destruct (_ <=? _)%Z; [|discriminate].
  destruct (row_model c known under) eqn:R; [|discriminate]. cbv zeta. remember (one * l)%Z as start. intros [= <-].
  apply (by_bounds_sound _ _ _ C) in O. rewrite dot_add, dot_times in O. cbn [lies_below lies_above] in low, high.
  apply (divided_sound _ small). rewrite <- (Rplus_minus (dot under x) (_ * x k)).
  apply model_sum_sound; [now apply row_model_sound|]. destruct (floor_bounds (- - overlap) 2) as [half _].
  unfold models, ceiling. cbn [shape slack height]. subst start. unfold one, x in *. from_integers. lra.
Qed.

Lemma succeeds_sound t : succeeds c known t = false.
Proof.
  destruct t as [weights roots]. unfold succeeds. destruct (row_model c known weights) as [m|] eqn:R; [|easy].
  set (lowered := fold_right _ m roots).
  assert (exists y, models e lowered y /\ y <= dot weights x) as (y & [low _]%(model_span_sound _ small) & ?).
  { unfold lowered. clear lowered. induction roots as [|root rest (y & ? & ?)]; cbn [fold_right].
    - exists (dot weights x). split; [now apply row_model_sound | lra].
    - exists (-1 * (height e root * height e root) + y). split; [|nra].
      auto using model_sum_sound, multiple_sound, model_product_sound, exact_sound. }
  destruct (by_bounds _ _ _) as [excess|] eqn:B; [|easy]. apply (by_bounds_sound _ _ _ C) in B.
  rewrite dot_times in B. fold x in B. destruct (lebP excess 0); [easy | lra].
Qed.

End Known.

Definition is_sound (state : cell * table model) := contains (fst state) /\ true_models (snd state).

Lemma expand_node_sound state k : is_sound state -> is_sound (expand_node state k).
Proof.
  destruct state as [c known]. intros [C K]. cbn [fst snd expand_node] in *.
  assert (stored : forall c m, contains c -> models e m (x k) ->
                   is_sound (let (l, h) := model_span m in narrow c k l h, set known k m)).
  { intros ? m ? M. split; [|now apply everywhere_set]. apply (model_span_sound _ small) in M.
    destruct (model_span m). now apply narrow_sound. }
  destruct (treat plan c k) as [|steps].
  - destruct (by_multiplying c known k) eqn:M; [eauto using by_multiplying_sound | easy].
  - assert (contains (fold_left (apply_step unit p) steps c))
      by (revert c C; induction steps; simpl; auto using apply_step_sound).
    destruct (by_lines _ known k) eqn:M; [eauto using by_lines_sound | easy].
Qed.

End Symbols.

Theorem expand_sound count c : contains c ->
  exists narrowed, expand (blank count) c = Some narrowed /\ contains narrowed.
Proof.
  intro C. destruct (symbols_exist c C) as (e & small & exact). unfold expand. set (start := (c, _)).
  assert (sound : is_sound e start).
  { split; [easy|]. cbn [start snd]. clear start. induction (symbols plan) as [|k rest IH]; [apply everywhere_blank|].
    cbn [fold_right]. unfold with_symbol at 1. destruct (get c k) eqn:F; [|easy]. apply everywhere_set; [easy|].
    rewrite (exact _ _ F). apply (exact_sound e (Times k (Whole _) (Whole _))). }
  clearbody start. revert start sound.
  induction (expanded_nodes plan); cbn [fold_left]; intros start sound; [|auto using expand_node_sound].
  destruct start as [last known], sound. exists last. induction (trials plan known); cbn [existsb]; [easy|].
  now rewrite (succeeds_sound e).
Qed.

End Taylor.
