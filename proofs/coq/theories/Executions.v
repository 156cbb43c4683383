(** * Every point has an execution, so no obligation holds for want of one *)

From Outward Require Import Ranges.

Definition agree (k : nat) (v w : valuation) := forall j, (j < k)%nat -> v j = w j.

Lemma all_below_spec k l : all_below k l = true -> forall a, In a l -> (a < k)%nat.
Proof. intros H a ?. apply Nat.ltb_lt. eapply forallb_forall in H; eauto. Qed.

Lemma row_agrees k v w row : agree k v w -> all_below k (map fst row) = true ->
  weighted row v = weighted row w /\ magnitudes row v = magnitudes row w.
Proof.
  intro same. induction row as [|[a q] row IH]; simpl; [easy|]. intros [early%Nat.ltb_lt [-> ->]%IH]%andb_prop.
  now rewrite (same _ early).
Qed.

Lemma node_agrees k v w n : agree k v w -> all_below k (operands n) = true ->
  node_value v n = node_value w n /\ (forall y, may_be v n y -> may_be w n y) /\ (no_overflow w n -> no_overflow v n).
Proof.
  intros same early. pose proof (all_below_spec _ _ early) as below.
  destruct n as [row ?|a b|a b|f a| |n]; simpl in *; unfold noise_size, noise_scale.
  - now destruct (row_agrees _ _ _ _ same early) as [-> _].
  - now rewrite (same a), (same b) by auto.
  - now rewrite (same a), (same b) by auto.
  - now rewrite (same a) by auto.
  - easy.
  - now destruct (row_agrees _ _ _ _ same early) as [_ ->].
Qed.

Lemma computed_agrees nodes : forall v k, agree k v (computed v k nodes).
Proof.
  induction nodes as [|n rest IH]; intros v k j early; simpl; [easy|]. rewrite <- IH by lia.
  destruct (Nat.eqb_spec j k); [lia | easy].
Qed.

Lemma computed_value nodes : forall v k i n, operands_first k nodes = true -> nth_error nodes i = Some n ->
  computed v k nodes (k + i)%nat = node_value (computed v k nodes) n.
Proof.
  induction nodes as [|first rest IH]; intros v k [|i] n shaped N; try discriminate;
    apply andb_prop in shaped as [early shaped].
  - injection N as ->. rewrite <- (proj1 (node_agrees k v _ n (computed_agrees _ v k) early)).
    simpl. now rewrite <- computed_agrees, Nat.add_0_r, Nat.eqb_refl by lia.
  - rewrite <- Nat.add_succ_comm. now apply IH.
Qed.

Lemma execution_spec v nodes : forall k,
  execution v k nodes <-> forall i n, nth_error nodes i = Some n -> may_be v n (v (k + i)%nat).
Proof.
  induction nodes as [|first rest IH]; intro k; simpl; [split; [now intros _ [] | easy]|]. rewrite IH. split.
  - intros [? later] [|i] n N; [injection N as <-; now rewrite Nat.add_0_r | rewrite <- Nat.add_succ_comm; auto].
  - intro all. split; [rewrite <- (Nat.add_0_r k); now apply all | intros; rewrite Nat.add_succ_comm; now apply all].
Qed.

Lemma node_value_allowed v n : may_be v n (node_value v n).
Proof.
  destruct n as [| | | | |n]; simpl; try easy. rewrite Rabs_R0.
  assert (0 <= magnitudes (terms n) v).
  { induction (terms n) as [|[a w] ?]; simpl; [|pose proof (Rabs_pos (Q2R w * v a))]; lra. }
  unfold noise_size, noise_scale. auto using Rplus_le_le_0_compat, Rmult_le_pos, Rabs_pos.
Qed.

Lemma computed_is_execution v k nodes : operands_first k nodes = true -> execution (computed v k nodes) k nodes.
Proof. intro. apply execution_spec. intros i n N. erewrite computed_value by eauto. apply node_value_allowed. Qed.

Lemma execution_agrees v w nodes : forall k, agree (k + length nodes) v w -> operands_first k nodes = true ->
  execution v k nodes -> execution w k nodes /\ (Forall (no_overflow w) nodes -> Forall (no_overflow v) nodes).
Proof.
  induction nodes as [|n rest IH]; simpl; intros k same shaped; [auto|]. intros [value later].
  apply andb_prop in shaped as [early shaped].
  destruct (node_agrees k v w n) as (_ & ? & ?); [intros j ?; apply same; lia | easy|].
  destruct (IH (S k)); [intros j ?; apply same; lia | easy | easy|].
  rewrite <- same by lia. split; [auto | inversion 1; auto].
Qed.

Lemma in_box_agrees v w b : forall k, agree (k + length b) v w -> in_box v k b -> in_box w k b.
Proof.
  induction b as [|[lo hi] rest IH]; simpl; intros k same; [easy|]. intros []. rewrite <- same by lia.
  split; [easy|]. apply IH; [intros j ?; apply same; lia | easy].
Qed.
