(** * Helpers: further variables that a proof defines for its own use

    Every execution continues through them, so they take none away. *)

From Outward Require Import Ranges Executions Chords.

Inductive helper := Node (n : node) | Chord (f : function) (a b : variable).

Definition allows (v : valuation) (h : helper) (y : R) : Prop :=
  match h with Node n => may_be v n y | Chord f a b => y = chord f (v a) (v b) end.

Definition reads (h : helper) : list variable := match h with Node n => operands n | Chord _ a b => [a; b] end.

Fixpoint continues (v : valuation) (k : variable) (helpers : list helper) : Prop :=
  match helpers with [] => True | h :: rest => allows v h (v k) /\ continues v (S k) rest end.

Fixpoint in_order (k : variable) (helpers : list helper) : bool :=
  match helpers with [] => true | h :: rest => all_below k (reads h) && in_order (S k) rest end.

Lemma some_value_allowed k v h : all_below k (reads h) = true -> exists y, forall w, agree k v w -> allows w h y.
Proof.
  intro early. destruct h as [n|f a b].
  - exists (node_value v n). intros w same. now apply (node_agrees k v w n same early), node_value_allowed.
  - exists (chord f (v a) (v b)). intros w same. pose proof (all_below_spec _ _ early). simpl in *. rewrite !same; auto.
Qed.

Lemma continuation_exists helpers : forall k v, in_order k helpers = true ->
  exists w, agree k v w /\ continues w k helpers.
Proof.
  induction helpers as [|h rest IH]; intros k v; [now exists v|]. intros [early later]%andb_prop.
  destruct (some_value_allowed k v h early) as [y allowed].
  destruct (IH (S k) (fun j => if (j =? k)%nat then y else v j) later) as (w & same & ?).
  assert (agree k v w) by (intros j ?; rewrite <- same by lia; destruct (Nat.eqb_spec j k); [lia | easy]).
  exists w. repeat split; [easy | | easy]. rewrite <- same, Nat.eqb_refl by lia. auto.
Qed.

Lemma execution_continues v nodes helpers : forall k,
  execution v k nodes -> continues v (k + length nodes)%nat helpers -> continues v k (map Node nodes ++ helpers).
Proof.
  induction nodes; simpl; intros k A B; [now rewrite Nat.add_0_r in B|].
  rewrite <- Nat.add_succ_comm in B. destruct A. auto.
Qed.
