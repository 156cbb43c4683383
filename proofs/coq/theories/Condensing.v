(** * A graph written out has many copies and repeats, so proofs run on a condensed one

    The search gives the condensed nodes, and for each variable its [image] among them. This verifies that each
    execution carries over. A node that may take many values must be the [owner] of its image. *)

From Coq Require Import Sorting Permutation Orders.
From Outward Require Import Ranges Functions Table Executions Polynomials Quadratic.

Record condensing := { condensed_nodes : list node; image : variable -> variable; owner : variable -> variable }.

(** ** Rows, in any order and without their zeros *)

Module EntryOrder <: TotalLeBool.
  Definition t := (variable * Q)%type.
  Definition leb (a b : t) := if (fst a =? fst b)%nat then Qle_bool (snd a) (snd b) else (fst a <? fst b)%nat.
  Lemma leb_total a b : leb a b = true \/ leb b a = true.
  Proof.
    unfold leb. rewrite (Nat.eqb_sym (fst b)). destruct (Nat.eqb_spec (fst a) (fst b)); [|rewrite !Nat.ltb_lt; lia].
    destruct (Qle_boolP (snd a) (snd b)), (Qle_boolP (snd b) (snd a)); auto. lra.
  Qed.
End EntryOrder.
Module Entries := Sort EntryOrder.

Fixpoint identical (a b : weights) : bool :=
  match a, b with
  | [], [] => true
  | (i, p) :: a, (j, q) :: b => (i =? j)%nat && Qeq_bool p q && identical a b
  | _, _ => false
  end.

Section Verifying.
Variables (how : condensing) (graph : variable -> option node).

(** Most rows are simply reversed, which saves the sorting. *)
Definition same_row (row condensed : weights) : bool :=
  let moved := fold_left (fun found '(k, w) => if is_zero w then found else (image how k, w) :: found) row [] in
  identical moved condensed || identical (Entries.sort moved) (Entries.sort condensed).

Definition is_multiple (m : node) (factor other : variable) : bool :=
  match graph factor, m with
  | Some (Affine [] w), Affine row bias => identical [(other, w)] row && is_zero bias
  | _, _ => false
  end.

Definition same_node (n m : node) : bool :=
  let is a i := (image how a =? i)%nat in
  match n, m with
  | Affine row bias, Affine other b => same_row row other && Qeq_bool bias b
  | Product a b, Product i j | Maximum a b, Maximum i j => is a i && is b j
  | Product a b, _ => is_multiple m (image how a) (image how b) || is_multiple m (image how b) (image how a)
  | Apply f a, Apply g i => if same_function f g then is a i else false
  | Pi, Pi => true
  | Noise e, Noise d =>
      same_row (terms e) (terms d) && Qeq_bool (offset e) (offset d) && Qeq_bool (relative e) (relative d)
      && Qeq_bool (absolute e) (absolute d) && Qeq_bool (limit e) (limit d)
  | _, _ => false
  end.

Definition is_determined (n : node) : bool := match n with Noise _ => false | Apply f _ => is_total f | _ => true end.

Definition is_copy (k : variable) (n : node) : bool :=
  match n with
  | Affine [(a, w)] bias => Qeq_bool w 1 && is_zero bias && (image how k =? image how a)%nat
  | _ => false
  end.

Definition carries (k : variable) (n : node) : bool :=
  is_copy k n ||
  match graph (image how k) with
  | Some m => same_node n m && (is_determined n || (owner how (image how k) =? k)%nat)
  | None => false
  end.

Fixpoint all_carried (k : variable) (nodes : list node) : bool :=
  match nodes with [] => true | n :: rest => carries k n && all_carried (S k) rest end.

(** ** Soundness, for an execution [V] and a condensed one [v] *)

Variables V v : valuation.
Hypothesis obeyed : obeys v graph.
Let carried (a : variable) := V a = v (image how a).
Let alike (a b : weights) := weighted a v = weighted b v /\ magnitudes a v = magnitudes b v.

Lemma identical_alike a : forall b, identical a b = true -> alike a b.
Proof.
  unfold alike. induction a as [|[i p] a IH]; intros [|[j q] b]; try easy. cbn [identical weighted magnitudes].
  now intros [[->%Nat.eqb_eq ->%Qeq_bool_real]%andb_prop [-> ->]%IH]%andb_prop.
Qed.

Lemma permuted_alike a b : Permutation a b -> alike a b.
Proof. unfold alike. induction 1 as [|[]|[] []|]; simpl; lra. Qed.

Lemma same_row_sound row other : Forall carried (map fst row) -> same_row row other = true ->
  weighted row V = weighted other v /\ magnitudes row V = magnitudes other v.
Proof.
  unfold same_row. match goal with |- context [fold_left ?step] => set (add := step) end. intros all same.
  assert (sums : forall found, weighted (fold_left add row found) v = weighted row V + weighted found v
                            /\ magnitudes (fold_left add row found) v = magnitudes row V + magnitudes found v).
  { clear same. induction row as [|[k w] rest IH]; intro found; cbn [fold_left weighted magnitudes]; [lra|].
    inversion all as [|? ? own later]. destruct (IH later (add found (k, w))) as [-> ->]. unfold add. rewrite own.
    destruct (is_zero w) eqn:zero; [rewrite (is_zero_sound _ zero), Rmult_0_l, Rabs_R0|]; simpl; lra. }
  specialize (sums []). revert same sums. generalize (fold_left add row []) as moved. intro moved.
  destruct (permuted_alike _ _ (Entries.Permuted_sort moved)), (permuted_alike _ _ (Entries.Permuted_sort other)).
  intros [[]%identical_alike|[]%identical_alike]%orb_prop; cbn [weighted magnitudes]; lra.
Qed.

(** The two nodes allow the same values. *)
Definition equivalent (n m : node) :=
  node_value V n = node_value v m /\ (forall y, may_be V n y <-> may_be v m y) /\ (no_overflow v m -> no_overflow V n).

Lemma is_multiple_sound m a b : is_multiple m a b = true ->
  exists row bias, m = Affine row bias /\ weighted row v + Q2R bias = v a * v b.
Proof.
  unfold is_multiple. destruct (graph a) as [[[|] w| | | | |]|] eqn:A, m as [row bias| | | | |]; try discriminate.
  intros [[same _]%identical_alike zero%is_zero_sound]%andb_prop. exists row, bias. split; [easy|].
  apply obeyed in A. simpl in A, same. rewrite A. lra.
Qed.

Lemma same_node_sound n m : Forall carried (operands n) -> same_node n m = true -> equivalent n m.
Proof.
  unfold equivalent. intros all same.
  assert (multiple : forall a b, n = Product a b -> carried a -> carried b ->
    is_multiple m (image how a) (image how b) || is_multiple m (image how b) (image how a) = true -> equivalent n m).
  { intros a b -> A B [(? & ? & -> & E)%is_multiple_sound|(? & ? & -> & E)%is_multiple_sound]%orb_prop;
      unfold equivalent; simpl; rewrite A, B, E; repeat split; intros; lra. }
  destruct n as [row bias|a b|a b|f a| |e]; cbn [operands] in all; rewrite ?Forall_cons_iff in all.
  2: destruct all as (A & B & _), m; try exact (multiple a b eq_refl A B same).
  1,3-6: destruct m as [other shift| | |g i| |d]; try discriminate.
  all: clear multiple; cbn [same_node] in same; try destruct (same_function f g) as [<-|]; try discriminate; conjuncts.
  all: repeat match goal with
       | H : Qeq_bool _ _ = true |- _ =>
           apply Qeq_bool_real in H; simpl; unfold noise_size, noise_scale; rewrite ?H; clear H
       | H : same_row _ _ = true |- _ => destruct (same_row_sound _ _ all H) as [sum sizes]; clear H
       | H : (_ =? _)%nat = true |- _ => apply Nat.eqb_eq in H; subst
       end; simpl.
  - now rewrite sum.
  - now destruct all as (-> & -> & _).
  - now destruct all as (-> & _).
  - easy.
  - now rewrite sizes.
  - now rewrite A, B.
Qed.

Lemma is_copy_sound k n : Forall carried (operands n) -> is_copy k n = true -> may_be V n (V k) ->
  carried k /\ no_overflow V n.
Proof.
  destruct n as [[|[a w] []] bias| | | | |]; try discriminate. cbn [is_copy]. intros all%Forall_inv.
  intros [[one%Qeq_bool_real zero%is_zero_sound]%andb_prop same%Nat.eqb_eq]%andb_prop. unfold carried in *. simpl in *.
  rewrite same, one. to_reals. split; [lra | easy].
Qed.

(** [pinned] is how the condensed execution gets the value that the other has at a node with many values. *)
Lemma all_carried_sound nodes : forall k, operands_first k nodes = true -> all_carried k nodes = true ->
  execution V k nodes -> (forall a, (a < k)%nat -> carried a) ->
  (forall i n m, nth_error nodes i = Some n -> graph (image how (k + i)%nat) = Some m -> equivalent n m ->
                 owner how (image how (k + i)%nat) = (k + i)%nat -> carried (k + i)%nat) ->
  (forall a, (a < k + length nodes)%nat -> carried a)
  /\ ((forall j m, graph j = Some m -> no_overflow v m) -> Forall (no_overflow V) nodes).
Proof.
  induction nodes as [|n rest IH]; intro k; cbn [operands_first all_carried execution length].
  { rewrite Nat.add_0_r. auto. }
  intros [early ordered]%andb_prop [own later]%andb_prop [value runs] before pinned.
  assert (all : Forall carried (operands n)) by (apply Forall_forall; eauto using all_below_spec).
  assert (carried k /\ ((forall j m, graph j = Some m -> no_overflow v m) -> no_overflow V n)) as [here safe].
  { apply orb_prop in own as [copy|own]; [now destruct (is_copy_sound k n all copy value)|].
    destruct (graph (image how k)) as [m|] eqn:M; [|discriminate].
    apply andb_prop in own as [same%(same_node_sound _ _ all) [determined|owns%Nat.eqb_eq]%orb_prop].
    all: split; [|intros safe; apply same; eauto].
    - apply obeyed, same in M. unfold carried. destruct n as [| | |[]| |]; try discriminate; simpl in M, value;
        rewrite ?M, ?value; easy.
    - specialize (pinned 0%nat n m eq_refl). rewrite Nat.add_0_r in pinned. auto. }
  destruct (IH (S k)) as [after safe_later]; try easy.
  - intros a ?. destruct (Nat.eq_dec a k) as [->|]; [easy | apply before; lia].
  - intro i. rewrite Nat.add_succ_comm. apply (pinned (S i)).
  - rewrite <- Nat.add_succ_comm. auto.
Qed.

End Verifying.

(** ** Obligations *)

Section Obligations.
Variables (o : obligation) (how : condensing).

Definition condensed : obligation :=
  let moved t := {| left_side := image how (left_side t); strict := strict t |} in
  {| inputs := inputs o; nodes := condensed_nodes how; equations := map (image how) (equations o); boxes := boxes o;
     alternatives := map (map moved) (alternatives o) |}.

Definition condensed_graph : variable -> option node :=
  let listed := of_list (condensed_nodes how) in
  fun k => if (k <? inputs o)%nat then None else get listed (k - inputs o)%nat.

Definition is_condensing : bool :=
  well_shaped o && well_shaped condensed && forallb (fun i => image how i =? i)%nat (seq 0 (inputs o))
  && all_carried how condensed_graph (inputs o) (nodes o).

Lemma condensed_graph_lists k m : condensed_graph k = Some m ->
  exists i, k = (inputs o + i)%nat /\ nth_error (condensed_nodes how) i = Some m.
Proof.
  unfold condensed_graph. destruct (Nat.ltb_spec k (inputs o)); [discriminate|]. intros ?%get_of_list.
  exists (k - inputs o)%nat. split; [lia | easy].
Qed.

(** An execution that takes each [wanted] value if it may. *)
Lemma execution_towards (wanted : valuation) nodes : forall k v, operands_first k nodes = true ->
  exists w, agree k v w /\ execution w k nodes /\
    forall i n, nth_error nodes i = Some n -> may_be w n (wanted (k + i)%nat) -> w (k + i)%nat = wanted (k + i)%nat.
Proof.
  induction nodes as [|n rest IH]; intros k v; [exists v; repeat split; now intros []|]. intros [early later]%andb_prop.
  assert (exists y, may_be v n y /\ (may_be v n (wanted k) -> y = wanted k)) as (y & allowed & best).
  { destruct (Classical_Prop.classic (may_be v n (wanted k))); [eauto|]. exists (node_value v n).
    split; [apply node_value_allowed | easy]. }
  destruct (IH (S k) (fun j => if (j =? k)%nat then y else v j) later) as (w & same & ? & towards).
  assert (forth : agree k v w) by (intros j ?; rewrite <- same by lia; destruct (Nat.eqb_spec j k); [lia | easy]).
  assert (back : agree k w v) by (intros j ?; symmetry; auto).
  assert (here : w k = y) by now rewrite <- same, Nat.eqb_refl by lia.
  exists w. repeat split; [easy | rewrite here; now apply (node_agrees k v w n forth early) | easy |].
  intros [|i] m N; [|rewrite <- Nat.add_succ_comm; now apply towards].
  injection N as <-. rewrite Nat.add_0_r, here. intro. now apply best, (node_agrees k w v n back early).
Qed.

Hypothesis verified : is_condensing = true.
Let count := (inputs o + length (nodes o))%nat.

Lemma parts_verified : well_shaped o = true /\ operands_first (inputs o) (nodes o) = true
  /\ operands_first (inputs o) (condensed_nodes how) = true /\ (forall i, (i < inputs o)%nat -> image how i = i)
  /\ all_carried how condensed_graph (inputs o) (nodes o) = true.
Proof.
  pose proof verified as all. unfold is_condensing in all. rewrite !andb_true_iff in all.
  destruct all as [[[own other] fixed] ?]. split; [easy|]. unfold well_shaped in own, other. conjuncts.
  repeat split; try easy. intros i ?. eapply Nat.eqb_eq, (proj1 (forallb_forall _ _) fixed), in_seq. lia.
Qed.

Lemma condensed_graph_obeyed v : execution v (inputs o) (condensed_nodes how) -> obeys v condensed_graph.
Proof. intros runs k m (i & -> & N)%condensed_graph_lists. now apply (proj1 (execution_spec _ _ _) runs). Qed.

Theorem executions_carry_over V : execution V (inputs o) (nodes o) ->
  exists v, agree (inputs o) V v /\ execution v (inputs o) (condensed_nodes how)
    /\ (forall a, (a < count)%nat -> V a = v (image how a))
    /\ (Forall (no_overflow v) (condensed_nodes how) -> Forall (no_overflow V) (nodes o)).
Proof.
  intro runs. destruct parts_verified as (_ & ordered & other & fixed & all).
  destruct (execution_towards (fun k => V (owner how k)) _ _ V other) as (v & same & own & towards). exists v.
  destruct (all_carried_sound how _ V v (condensed_graph_obeyed v own) _ _ ordered all runs) as [values safe].
  - intros a ?. rewrite fixed; auto.
  - intros i n m N (j & place & M)%condensed_graph_lists (_ & allows & _) owns. specialize (towards j m M).
    rewrite <- place, owns in towards. symmetry. now apply towards, allows, (proj1 (execution_spec _ _ _) runs).
  - repeat split; try easy. intro never. apply safe. intros k m (j & _ & M%nth_error_In)%condensed_graph_lists.
    eapply Forall_forall; eauto.
Qed.

Theorem values_carry_over x a : (a < count)%nat ->
  computed x (inputs o) (nodes o) a = computed x (inputs o) (condensed_nodes how) (image how a).
Proof.
  destruct parts_verified as (_ & ordered & other & fixed & all).
  apply (all_carried_sound how _ _ _ (condensed_graph_obeyed _ (computed_is_execution x _ _ other)) _ _ ordered all).
  - now apply computed_is_execution.
  - intros i ?. now rewrite fixed, <- !computed_agrees.
  - intros i n m N (j & -> & M)%condensed_graph_lists [same _] _.
    now rewrite (computed_value _ _ _ _ _ ordered N), (computed_value _ _ _ _ _ other M).
Qed.

Theorem bad_runs_carry_over b V : length b = inputs o -> runs_in o b V -> is_bad o V ->
  exists v, agree (inputs o) V v /\ runs_in condensed b v /\ is_bad condensed v.
Proof.
  intros sized (B & runs & zeros) bad. destruct (executions_carry_over V runs) as (v & same & own & values & safe).
  destruct parts_verified as [shaped _]. unfold well_shaped in shaped. fold count in shaped.
  apply andb_prop in shaped as [[_ named]%andb_prop zeros_named]. exists v. repeat split; try easy.
  - apply (in_box_agrees V); [now rewrite sized | easy].
  - apply Forall_map. rewrite Forall_forall in *. intros h ?. rewrite <- values; eauto using all_below_spec.
  - destruct bad as [(goal & is_goal & meets)%Exists_exists|]; [left | right; simpl; tauto].
    apply Exists_map, Exists_exists. exists goal. split; [easy|]. eapply forallb_forall in named; [|exact is_goal].
    apply Forall_map. rewrite Forall_forall in *. intros t in_goal. specialize (meets t in_goal). unfold met in *.
    simpl. rewrite <- values; eauto using all_below_spec, in_map.
Qed.

Theorem outside_carries_back parts :
  Forall2 (fun b open => forall part, In part open -> length part = length b) (boxes o) parts ->
  Forall2 (holds_outside condensed) (boxes o) parts -> Forall2 (holds_outside o) (boxes o) parts.
Proof.
  destruct parts_verified as [shaped _]. unfold well_shaped in shaped.
  apply andb_prop in shaped as [[[_ sized]%andb_prop _]%andb_prop _]. revert sized.
  induction 2 as [|b open ? ? lengths _ IH]; [constructor|]. inversion 1 as [|? ? ? ? covered].
  apply andb_prop in sized as [size%Nat.eqb_eq ?]. constructor; [|auto]. intros V runs bad.
  destruct (bad_runs_carry_over b V size runs bad) as (v & same & own & still_bad).
  apply (covered v own), Exists_exists in still_bad as (part & listed & within). apply Exists_exists. exists part.
  split; [easy|]. apply (in_box_agrees v); [|easy]. rewrite (lengths _ listed), size. intros j ?. symmetry. auto.
Qed.

End Obligations.
