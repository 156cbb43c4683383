(** * The theorems

    [Spec.v], [Kernel.v] and [Ito.v] define the words of each conclusion. Each hypothesis is a run of the extracted
    code, and holds whatever the search gives as [how], [unit], [helpers], [forms], [proofs] and [guess]. *)

From Outward Require Import Ranges Kernel Table Executions Condensing Checker Exact Ito Systems.

(** For each box, the parts that stay open; or nothing, if a shape or an identity is wrong. *)
Definition check (k : kernel_obligation) how unit helpers forms proofs : option (list (list box)) :=
  let o := in_scalars k in
  if all_fit k && is_condensing o how then open_parts unit (condensed o how) helpers forms proofs else None.

(** What the checker leaves open covers every bad execution. *)
Theorem volumes k how unit helpers forms proofs parts :
  check k how unit helpers forms proofs = Some parts -> Forall2 (holds_outside (in_scalars k)) (input_boxes k) parts.
Proof.
  unfold check. destruct (all_fit k), (is_condensing _ _) eqn:verified; [|discriminate..].
  cbn [andb]. intro E. apply (outside_carries_back _ _ verified).
  - exact (open_parts_lengths _ _ _ _ _ _ E).
  - exact (proj2 (open_parts_sound _ _ _ _ _ _ E)).
Qed.

(** If it leaves nothing open, the shapes fit and the obligation holds. *)
Theorem soundness k how unit helpers forms proofs parts :
  check k how unit helpers forms proofs = Some parts -> Forall (eq []) parts ->
    all_fit k = true /\ holds (in_scalars k).
Proof.
  intros E closed. pose proof (volumes _ _ _ _ _ _ _ E) as covered. unfold check in E.
  destruct (all_fit k), (is_condensing _ _) eqn:verified; [clear E | discriminate..].
  repeat split; [apply (parts_verified _ _ verified)|]. clear verified. intros b v. cbn [boxes in_scalars].
  induction covered as [|first open ? ? outside _ IH]; [easy|]. inversion closed; subst.
  intros [->|]; [|auto]. intros runs bad. now apply (Exists_nil (in_box v 0%nat)), outside.
Qed.

(** The rest speak of any obligation, and are run on [in_scalars k]. *)

(** That is never for want of executions: each point has one. *)
Theorem executions_exist o x : well_shaped o = true ->
  exists v, (forall i, (i < inputs o)%nat -> x i = v i) /\ execution v (inputs o) (nodes o).
Proof.
  unfold well_shaped. intro. conjuncts. exists (computed x (inputs o) (nodes o)).
  split; [apply computed_agrees | now apply computed_is_execution].
Qed.

(** The evaluator gives the specification's values, so a test of it is a test of the specification. *)
Theorem evaluation o point v k a :
  get (evaluate o point) k = Some a ->
  (forall i, (i < inputs o)%nat -> Q2R (nth i point 0%Q) = v i) -> execution v (inputs o) (nodes o) -> v k = Q2R a.
Proof. intros. eapply evaluate_sound; eauto. Qed.

Theorem counterexamples o point : is_counterexample o point = true -> ~ holds o.
Proof.
  intros (b & listed & runs & meets)%is_counterexample_sound [_ never]. apply (never _ _ listed runs). now left.
Qed.

(** The node that a system's obligations take for LW is the Itô generator of W, and the derivatives in it exist. *)
Theorem generators o how s guess x :
  has_generator o how s guess = true -> regular o s x -> has_true_generator o s x.
Proof. apply has_generator_sound. Qed.

(** So an obligation that holds is a statement about real derivatives, at each real point of its boxes. *)
Theorem systems o how s guess b x :
  holds o -> has_generator o how s guess = true ->
  In b (boxes o) -> in_box x 0%nat b -> regular o s x -> Forall (fun h => graph_at o x h = 0) (equations o) ->
  has_true_generator o s x /\ ~ Exists (Forall (met (graph_at o x))) (alternatives o).
Proof.
  intros [shaped never] checked listed ? ? ?. split; [eapply generators; eassumption | clear checked]. intro meets.
  unfold well_shaped in shaped. apply andb_prop in shaped as [[[ordered sized]%andb_prop _]%andb_prop _].
  eapply forallb_forall, Nat.eqb_eq in sized; [|exact listed].
  apply (never b (graph_at o x) listed); [|now left]. repeat split; [|now apply computed_is_execution | easy].
  apply (in_box_agrees x); [rewrite sized; apply computed_agrees | easy].
Qed.
