(** * Verifies that a graph's node for LW is the generator

    It differentiates W again, as polynomials in the graph's variables, and tests that the difference is always zero. *)

From Coq Require Import FunctionalExtensionality.
From Coquelicot Require Import Coquelicot.
From Outward Require Import Ranges Functions Table Steps Executions Helpers Polynomials Quadratic Checker Ito.

(** ** Two derivatives at 0 *)

Definition has_jet (F : R -> R) (a b : R) :=
  exists F' : R -> R, locally 0 (fun t => is_derive F t (F' t)) /\ F' 0 = a /\ is_derive F' 0 b.

Lemma jet_is_derivatives F a b : has_jet F a b -> twice_differentiable F /\ Derive F 0 = a /\ Derive (Derive F) 0 = b.
Proof.
  intros (F' & near & <- & again).
  assert (twice : is_derive (Derive F) 0 b).
  { eapply is_derive_ext_loc; [|exact again]. eapply filter_imp; [|exact near]. intros. symmetry.
    now apply is_derive_unique. }
  repeat split.
  - eapply filter_imp; [|exact near]. intros t ?. now exists (F' t).
  - now exists b.
  - apply is_derive_unique, (locally_singleton _ _ near).
  - now apply is_derive_unique.
Qed.

Lemma jet_same F G a b a' b' : has_jet F a b -> (forall t, G t = F t) -> a' = a -> b' = b -> has_jet G a' b'.
Proof. now intros H ->%functional_extensionality -> ->. Qed.

(** Finishes [auto_derive], from hypotheses that give the derivatives of the parts. *)
Ltac differentiate :=
  auto_derive; [repeat split; eexists; eassumption |];
  repeat match goal with H : is_derive ?F _ _ |- _ => rewrite (is_derive_unique (fun t : R => F t) _ _ H) end; try ring.

Lemma jet_line p u : has_jet (fun t => p + t * u) u 0.
Proof.
  exists (fun _ => u). split; [apply filter_forall; intro|split; [easy|]]; auto_derive; try easy; ring.
Qed.

Lemma jet_constant p : has_jet (fun _ => p) 0 0.
Proof. eapply jet_same; [apply (jet_line p 0) | intro; cbv beta; ring | easy..]. Qed.

Lemma jet_sum w F G a b c d : has_jet F a b -> has_jet G c d ->
  has_jet (fun t => w * F t + G t) (w * a + c) (w * b + d).
Proof.
  intros (F' & nearF & <- & ?) (G' & nearG & <- & ?). exists (fun t => w * F' t + G' t). split; [|split; [easy|]].
  - eapply filter_imp; [|exact (filter_and _ _ nearF nearG)]. intros t []. differentiate.
  - differentiate.
Qed.

Lemma jet_product F G a b c d : has_jet F a b -> has_jet G c d ->
  has_jet (fun t => F t * G t) (a * G 0 + F 0 * c) (b * G 0 + 2 * (a * c) + F 0 * d).
Proof.
  intros (F' & nearF & <- & ?) (G' & nearG & <- & ?). exists (fun t => F' t * G t + F t * G' t).
  split; [|split; [easy|]].
  - eapply filter_imp; [|exact (filter_and _ _ nearF nearG)]. intros t []. differentiate.
  - apply locally_singleton in nearF, nearG. differentiate.
Qed.

Lemma smooth_nearby f x : smooth_at f x -> locally x (smooth_at f).
Proof.
  destruct f; simpl; intro H; try easy; try (now apply filter_forall);
    [exact (open_neq 0 x H) | exact (open_gt 0 x H)..].
Qed.

Lemma jet_function f F a b : smooth_at f (F 0) -> has_jet F a b ->
  has_jet (fun t => value f (F t)) (first f (F 0) * a) (second f (F 0) * (a * a) + first f (F 0) * b).
Proof.
  intros smooth (F' & near & <- & ?). pose proof (locally_singleton _ _ near) as here. cbv beta in here.
  exists (fun t => first f (F t) * F' t). split; [|split; [easy|]].
  - assert (stays : locally 0 (fun t => smooth_at f (F t))).
    { apply (ex_derive_continuous F 0 (ex_intro _ _ here)), smooth_nearby, smooth. }
    eapply filter_imp; [|exact (filter_and _ _ near stays)]. intros t [? ?%first_is_derivative]. differentiate.
  - apply second_is_derivative in smooth. differentiate.
Qed.

(** ** The same rules, on polynomials *)

Definition jet := (polynomial * polynomial)%type.
Definition still : jet := (Constant 0, Constant 0).

(** The search's guesses. A wrong one can only make the test slow, or fail. *)
Record guesses := {
  companion_node : variable -> variable;  (* of a function's node: the cosine of a sine, and so on *)
  unexpanded : variable -> bool;  (* nodes to leave as they are, such as a drift that solves E·a = f *)
  (* Along a field, the nodes that hold a node's two derivatives, and further nodes to leave in testing that. *)
  jet_nodes : list variable -> variable -> option (variable * variable * (variable -> bool))
}.

Section Jets.
Variables (graph : variable -> option node) (guess : guesses).

(** A constant is written out, so that products with zero drop at once. *)
Definition operand (k : variable) : polynomial :=
  match graph k with Some (Affine [] a) => Constant a | _ => single k end.

Definition has_companion (f : function) (k a : variable) : bool :=
  match companion_of f (Var a) (Var k) with
  | Some (g, argument) => applies graph (companion_node guess k) g argument
  | None => true
  end.

Definition may_differentiate (f : function) (k a : variable) : bool :=
  match f with Relu | Abs | SineTail => false | _ => has_companion f k a end.

Fixpoint row_jet (jets : table jet) (row : weights) : option jet :=
  match row with
  | [] => Some still
  | (k, w) :: rest =>
      do (a, b) <- get jets k; do (c, d) <- row_jet jets rest; Some (plus (scale w a) c, plus (scale w b) d)
  end.

Definition node_jet (jets : table jet) (k : variable) : option jet :=
  do n <- graph k;
  match n with
  | Affine row _ => row_jet jets row
  | Pi => Some still
  | Product i j =>
      do (a, b) <- get jets i;
      do (c, d) <- get jets j;
      Some (plus (multiply (operand j) a) (multiply (operand i) c),
            plus (plus (multiply (operand j) b) (scale 2 (multiply a c))) (multiply (operand i) d))
  | Apply f i =>
      do (a, b) <- (if may_differentiate f k i then get jets i else None);
      let slope := expanded (first_formula f (Var i) (Var k) (Var (companion_node guess k))) in
      let bend := expanded (second_formula f (Var i) (Var k) (Var (companion_node guess k))) in
      Some (multiply slope a, plus (multiply bend (multiply a a)) (multiply slope b))
  | Maximum _ _ | Noise _ => None
  end.

Definition equals (further : variable -> bool) (k : variable) (p : polynomial) : bool :=
  always_zero (fun j => if unexpanded guess j || further j then None else graph j) (plus (single k) (scale (-1) p)).

(** A derivative that has a node is that one variable from then on, which keeps a network's polynomials short. *)
Definition shortened (field : list variable) (k : variable) (j : jet) : jet :=
  match jet_nodes guess field k with
  | Some (a, b, further) =>
      (if equals further a (fst j) then operand a else fst j, if equals further b (snd j) then operand b else snd j)
  | None => j
  end.

Definition with_jet (field : list variable) (jets : table jet) (k : variable) :=
  match node_jet jets k with Some j => set jets k (shortened field k j) | None => jets end.

Definition input_jet (field : list variable) (i : variable) : jet :=
  match nth_error field i with Some u => (operand u, Constant 0) | None => still end.

Definition jet_along (o : obligation) (s : system) (field : list variable) : option jet :=
  let start := fold_right (fun i t => set t i (input_jet field i)) (blank (S (candidate s))) (seq 0 (inputs o)) in
  get (fold_left (with_jet field) (made_from s) start) (candidate s).

(** Σ gᵀ(Hess W)g, and Σ (∇W·g)² if it is wanted. *)
Fixpoint noise_terms (o : obligation) (s : system) (columns : list (list variable))
  : option (polynomial * polynomial) :=
  match columns with
  | [] => Some still
  | g :: rest =>
      do (a, b) <- jet_along o s g;
      do (bends, squares) <- noise_terms o s rest;
      Some (plus b bends, if variance_node s then plus (multiply a a) squares else squares)
  end.

Definition generator_matches (o : obligation) (s : system) : bool :=
  match jet_along o s (drift s), noise_terms o s (diffusion s) with
  | Some (a, _), Some (bends, squares) =>
      let equals := equals (fun _ => false) in
      equals (generator_node s) (plus a (scale (/ 2) bends))
      && match variance_node s with Some k => equals k squares | None => true end
  | _, _ => false
  end.

(** ** Soundness *)

Variables (o : obligation) (s : system) (x : valuation).
Hypothesis shaped : operands_first (inputs o) (nodes o) = true.
Hypothesis listed : forall k n, graph k = Some n -> exists i, k = (inputs o + i)%nat /\ nth_error (nodes o) i = Some n.
Hypothesis is_regular : regular o s x.
Let v := graph_at o x.

Lemma graph_value y k n : graph k = Some n -> graph_at o y k = node_value (graph_at o y) n.
Proof. intros (i & -> & N)%listed. now apply computed_value. Qed.

Lemma at_operand k : at_ v (operand k) = v k.
Proof.
  unfold operand. destruct (graph k) as [[[|]| | | | |]|] eqn:N; try apply at_single.
  unfold v. rewrite (graph_value _ _ _ N). simpl. ring.
Qed.

Lemma graph_is_obeyed : obeys v graph.
Proof. intros k n N. unfold v. rewrite (graph_value _ _ _ N). apply node_value_allowed. Qed.

(** In this one execution, a function has its value outside its domain too. *)
Lemma applies_everywhere z g e : applies graph z g e = true -> v z = value g (meaning v e).
Proof.
  unfold applies. destruct (graph z) as [[| | |f b| |]|] eqn:N. 1-3,5-7: discriminate.
  destruct (same_function g f) as [->|]; [|discriminate].
  intros <-%(expands_sound v _ _ _ graph_is_obeyed). exact (graph_value _ _ _ N).
Qed.

Lemma formulas_sound f k a : graph k = Some (Apply f a) -> may_differentiate f k a = true ->
  meaning v (first_formula f (Var a) (Var k) (Var (companion_node guess k))) = first f (v a) /\
  meaning v (second_formula f (Var a) (Var k) (Var (companion_node guess k))) = second f (v a).
Proof.
  intros own%(graph_value x). fold v in own. cbn [node_value] in own.
  destruct f; cbn [may_differentiate]; unfold has_companion; cbn [companion_of];
    (intros companion%applies_everywhere || intros _); formulas; rewrite ?companion, ?own; easy.
Qed.

Lemma equals_sound further k p : equals further k p = true -> v k = at_ v p.
Proof.
  intros E%(always_zero_sound v); [autorewrite with polynomial in E; to_reals; lra|].
  intros j n N. destruct (_ || _); [discriminate | now apply graph_is_obeyed].
Qed.

Section Along.
Variable field : list variable.
Let curve (t : R) := graph_at o (fun i => x i + t * nth i (map v field) 0).
Let is_jet (k : variable) (j : jet) := has_jet (fun t => curve t k) (at_ v (fst j)) (at_ v (snd j)).

Lemma curve_starts : curve 0 = v.
Proof. unfold curve, v. f_equal. extensionality i. ring. Qed.

Ltac values :=
  cbn [fst snd still]; autorewrite with polynomial; cbn [at_]; rewrite ?at_operand, ?curve_starts; to_reals.

Lemma row_jet_sound jets bias row : everywhere is_jet jets -> forall j, row_jet jets row = Some j ->
  has_jet (fun t => weighted row (curve t) + bias) (at_ v (fst j)) (at_ v (snd j)).
Proof.
  intro J. induction row as [|[k w] rest IH]; cbn [row_jet weighted]; intro j.
  - intros [= <-]. values. apply jet_constant.
  - destruct (get jets k) as [[a b]|] eqn:K, (row_jet jets rest) as [[c d]|]; intros [= <-]. values.
    eapply jet_same; [exact (jet_sum (Q2R w) _ _ _ _ _ _ (J _ _ K) (IH _ eq_refl)) | intro; cbv beta; ring | easy..].
Qed.

Lemma node_jet_sound jets k j : In k (made_from s) -> everywhere is_jet jets -> node_jet jets k = Some j -> is_jet k j.
Proof.
  intros used J. unfold node_jet, is_jet. destruct (graph k) as [n|] eqn:N; [|discriminate].
  assert (own : forall t, curve t k = node_value (curve t) n) by (intro; now apply graph_value).
  destruct n as [row bias|p q| |f p| |]; try discriminate.
  - intro E. eapply jet_same; [exact (row_jet_sound _ (Q2R bias) _ J _ E) | exact own | reflexivity..].
  - destruct (get jets p) as [[a b]|] eqn:P; [|discriminate]. destruct (get jets q) as [[c d]|] eqn:Q; intros [= <-].
    eapply jet_same; [exact (jet_product _ _ _ _ _ _ (J _ _ P) (J _ _ Q)) | exact own | values; ring..].
  - destruct (may_differentiate f k p) eqn:may; [|discriminate]. destruct (get jets p) as [[a b]|] eqn:P; intros [= <-].
    destruct (formulas_sound _ _ _ N may) as [slope bend].
    assert (smooth : match f with Relu | Abs | SineTail => False | _ => True end)
      by (destruct f; exact I || discriminate may).
    clear may.
    eapply jet_same; [eapply (jet_function f), (J _ _ P) | exact own | values; now rewrite ?slope, ?bend..].
    cbv beta. rewrite curve_starts. destruct (listed _ _ N) as (i & -> & place).
    pose proof (is_regular _ _ _ used place). now destruct f.
  - intros [= <-]. eapply jet_same; [apply (jet_constant PI) | exact own | now values..].
Qed.

Lemma shortened_sound k j : is_jet k j -> is_jet k (shortened field k j).
Proof.
  unfold shortened, is_jet. destruct (jet_nodes guess field k) as [[[a b] further]|]; [|auto]. cbn [fst snd].
  destruct (equals further a _) eqn:A, (equals further b _) eqn:B;
    rewrite ?at_operand, ?(equals_sound _ _ _ A), ?(equals_sound _ _ _ B); auto.
Qed.

Lemma input_jet_sound i : (i < inputs o)%nat -> is_jet i (input_jet field i).
Proof.
  intro early. unfold is_jet. eapply jet_same; [apply (jet_line (x i) (nth i (map v field) 0)) | | |].
  - intro t. unfold curve, graph_at. now rewrite <- computed_agrees.
  - unfold input_jet. rewrite <- nth_default_eq. unfold nth_default. rewrite nth_error_map.
    destruct (nth_error field i); now values.
  - unfold input_jet. destruct (nth_error field i); now values.
Qed.

Lemma jet_along_sound a b : jet_along o s field = Some (a, b) -> has_jet (along o s x field) (at_ v a) (at_ v b).
Proof.
  unfold jet_along. set (start := fold_right _ _ _).
  assert (J : everywhere is_jet start).
  { assert (early : forall i, In i (seq 0 (inputs o)) -> (i < inputs o)%nat) by (intros i ?%in_seq; lia).
    unfold start. induction (seq 0 (inputs o)); simpl in *; [apply everywhere_blank|].
    apply everywhere_set; auto using input_jet_sound. }
  assert (all : forall l, incl l (made_from s) -> forall jets, everywhere is_jet jets ->
    everywhere is_jet (fold_left (with_jet field) l jets)).
  { induction l as [|k rest IH]; [easy|]. intros [used ?]%incl_cons_inv jets ?. apply IH; [easy|].
    unfold with_jet. destruct (node_jet jets k) eqn:E; eauto using everywhere_set, shortened_sound, node_jet_sound. }
  apply (all _ (incl_refl _) _ J).
Qed.

End Along.

Lemma noise_terms_sound columns : forall bends squares, noise_terms o s columns = Some (bends, squares) ->
  List.Forall (fun g => twice_differentiable (along o s x g)) columns /\
  at_ v bends = sum_over columns (fun g => Derive (Derive (along o s x g)) 0) /\
  (variance_node s <> None -> at_ v squares = sum_over columns (fun g => Derive (along o s x g) 0 ^ 2)).
Proof.
  induction columns as [|g rest IH]; cbn [noise_terms]; intros bends squares.
  - intros [= <- <-]. simpl. to_reals. auto.
  - destruct (jet_along o s g) as [[a b]|] eqn:J, (noise_terms o s rest) as [[c d]|]; intros [= <- <-].
    destruct (IH _ _ eq_refl) as (? & second & first). apply jet_along_sound, jet_is_derivatives in J as (? & A & B).
    unfold sum_over in *. cbn [fold_right]. rewrite A, B, at_plus, second. repeat split; [auto|].
    destruct (variance_node s); [|easy]. intro wanted. rewrite at_plus, at_multiply, (first wanted). ring.
Qed.

Lemma generator_matches_sound : generator_matches o s = true -> has_true_generator o s x.
Proof.
  unfold generator_matches. destruct (jet_along o s (drift s)) as [[a b]|] eqn:J; [|discriminate].
  destruct (noise_terms _ _ _) as [[bends squares]|] eqn:N; [|discriminate]. intros [same%equals_sound other]%andb_prop.
  apply jet_along_sound, jet_is_derivatives in J as (? & A & _). apply noise_terms_sound in N as (? & B & C).
  split; [auto|]. fold v. split.
  - unfold generator. rewrite same, at_plus, at_scale, A, B. now to_reals.
  - intros k wanted. rewrite wanted in *. rewrite (equals_sound _ _ _ other). apply C. discriminate.
Qed.

End Jets.

Definition check_generator (o : obligation) (s : system) (guess : guesses) : bool :=
  let p := defined 1 (blank (inputs o + length (nodes o))) (inputs o) (map Node (nodes o)) in
  operands_first (inputs o) (nodes o) && generator_matches (node_at p) guess o s.

Theorem check_generator_sound o s guess : check_generator o s guess = true ->
  forall x, regular o s x -> has_true_generator o s x.
Proof.
  intros [shaped matches]%andb_prop x ?. eapply generator_matches_sound; [easy | | easy | exact matches].
  intros k n. unfold node_at, helper_at. rewrite get_defined, nth_error_map.
  destruct (get (blank _) k) eqn:B; [now apply (everywhere_blank (fun _ _ => False)) in B|].
  destruct (Nat.ltb_spec k (inputs o)); [discriminate|]. destruct (nth_error _ _) eqn:N; intros [= <-].
  exists (k - inputs o)%nat. split; [lia | easy].
Qed.
