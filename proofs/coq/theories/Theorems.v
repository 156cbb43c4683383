(** * The theorems

    [Spec.v] and [Ito.v] define the words of each conclusion. Each hypothesis is a run of the extracted code, and holds
    whatever the search gives as [unit], [helpers], [forms], [proofs] and [guess]. *)

From Outward Require Import Ranges Table Executions Checker Exact Ito Generator.

(** What the checker leaves open covers every bad execution. *)
Theorem volumes unit o helpers forms proofs parts :
  open_parts unit o helpers forms proofs = Some parts -> Forall2 (holds_outside o) (boxes o) parts.
Proof. apply open_parts_sound. Qed.

(** If it leaves nothing open, the obligation holds. *)
Theorem soundness unit o helpers forms proofs parts :
  open_parts unit o helpers forms proofs = Some parts -> Forall (eq []) parts -> holds o.
Proof.
  intros [shaped covered]%open_parts_sound closed. split; [easy|]. intros b v.
  induction covered as [|first open ? ? outside _ IH]; [easy|]. inversion closed; subst.
  intros [->|]; [|auto]. intros runs bad. now apply (Exists_nil (in_box v 0%nat)), outside.
Qed.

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
Theorem generators o s guess x :
  check_generator o s guess = true -> regular o s x -> has_true_generator o s x.
Proof. intros. eapply check_generator_sound; eauto. Qed.

(** So an obligation that holds is a statement about real derivatives, at each real point of its boxes. *)
Theorem systems o s guess b x :
  holds o -> check_generator o s guess = true ->
  In b (boxes o) -> in_box x 0%nat b -> regular o s x -> Forall (fun h => graph_at o x h = 0) (equations o) ->
  has_true_generator o s x /\ ~ Exists (Forall (met (graph_at o x))) (alternatives o).
Proof.
  intros [shaped never] ? listed ? ? ?. split; [eauto using generators|]. intro meets.
  unfold well_shaped in shaped. apply andb_prop in shaped as [[[ordered sized]%andb_prop _]%andb_prop _].
  eapply forallb_forall, Nat.eqb_eq in sized; [|exact listed].
  apply (never b (graph_at o x) listed); [|now left]. repeat split; [|now apply computed_is_execution | easy].
  apply (in_box_agrees x); [rewrite sized; apply computed_agrees | easy].
Qed.
