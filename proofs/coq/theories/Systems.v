(** * A generator that is verified on the condensed graph is true of the graph as written *)

From Coq Require Import FunctionalExtensionality.
From Outward Require Import Ranges Functions Table Executions Condensing Ito Generator.

Section Carrying.
Variables (o : obligation) (how : condensing) (s : system).

Definition condensed_system : system :=
  let listed := of_list (nodes o) in
  let is_own k :=
    match get listed (k - inputs o)%nat with
    | Some n => negb ((k <? inputs o)%nat || is_copy how k n)
    | None => false
    end in
  let moved := map (image how) in
  {| candidate := image how (candidate s); made_from := moved (filter is_own (made_from s)); drift := moved (drift s);
     diffusion := map moved (diffusion s); generator_node := image how (generator_node s);
     variance_node := option_map (image how) (variance_node s) |}.

Definition names_variables : bool :=
  let variance := match variance_node s with Some k => [k] | None => [] end in
  forallb (all_below (inputs o + length (nodes o)))
    ([candidate s; generator_node s] :: variance :: drift s :: diffusion s).

Definition has_generator (guess : guesses) : bool :=
  is_condensing o how && names_variables && check_generator (condensed o how) condensed_system guess.

Hypothesis verified : is_condensing o how = true.
Variable x : valuation.
Let count := (inputs o + length (nodes o))%nat.

Lemma graph_at_carries y a : (a < count)%nat -> graph_at o y a = graph_at (condensed o how) y (image how a).
Proof. exact (values_carry_over o how verified y a). Qed.

Lemma carries_each graph nodes : forall k i n, all_carried how graph k nodes = true -> operands_first k nodes = true ->
  nth_error nodes i = Some n -> carries how graph (k + i)%nat n = true /\ all_below (k + i) (operands n) = true.
Proof.
  induction nodes as [|first rest IH]; intros k [|i] n; try discriminate; intros []%andb_prop []%andb_prop N.
  - injection N as <-. now rewrite Nat.add_0_r.
  - rewrite <- Nat.add_succ_comm. auto.
Qed.

Lemma regular_carries : regular o s x -> regular (condensed o how) condensed_system x.
Proof.
  intros is_regular j f a (k & place & [used own]%filter_In)%in_map_iff M.
  destruct (get _ _) as [n|] eqn:N in own; [apply get_of_list in N | discriminate].
  apply negb_true_iff, orb_false_iff in own as [late%Nat.ltb_ge no_copy].
  destruct (parts_verified o how verified) as (_ & ordered & _ & _ & all).
  destruct (carries_each _ _ _ _ _ all ordered N) as [carried early]. specialize (is_regular (k - inputs o)%nat).
  assert (bounded : (k - inputs o < length (nodes o))%nat) by (apply nth_error_Some; congruence).
  replace (inputs o + (k - inputs o))%nat with k in * by lia. unfold carries in carried.
  rewrite no_copy, place in carried.
  destruct (condensed_graph o how _) as [m|] eqn:G; [|discriminate]. apply andb_prop in carried as [same _].
  apply condensed_graph_lists in G as (i & <-%Nat.add_cancel_l & G). simpl in M. rewrite M in G. injection G as <-.
  destruct n as [|p q| |g b| |]; try discriminate; cbn [same_node] in same.
  - unfold is_multiple in same.
    now destruct (condensed_graph o how (image how p)) as [[[]| | | | |]|],
      (condensed_graph o how (image how q)) as [[[]| | | | |]|].
  - destruct (same_function g f) as [->|]; [apply Nat.eqb_eq in same as <- | discriminate].
    rewrite <- graph_at_carries; [exact (is_regular f b used N)|].
    apply (all_below_spec _ _) with (a := b) in early; [unfold count; lia | now left].
Qed.

Lemma along_carries field : (candidate s < count)%nat -> all_below count field = true ->
  along (condensed o how) condensed_system x (map (image how) field) = along o s x field.
Proof.
  intros ? named. extensionality t. unfold along. rewrite graph_at_carries, map_map by easy.
  erewrite map_ext_in; [reflexivity|]. intros. symmetry. eauto using graph_at_carries, all_below_spec.
Qed.

Lemma generator_carries : names_variables = true ->
  has_true_generator (condensed o how) condensed_system x -> has_true_generator o s x.
Proof.
  unfold names_variables. fold count. cbn [forallb]. rewrite !andb_true_iff. intros (own & variance & drifts & columns).
  pose proof (all_below_spec _ _ own) as named. assert (W : (candidate s < count)%nat) by (apply named; now left).
  assert (same : map (along (condensed o how) condensed_system x) (map (map (image how)) (diffusion s))
                 = map (along o s x) (diffusion s)).
  { rewrite map_map. apply map_ext_in. intros. apply (along_carries _ W).
    now apply (proj1 (forallb_forall _ _) columns). }
  assert (sums : forall (F : list variable -> R -> R) (term : (R -> R) -> R) l,
                 sum_over l (fun g => term (F g)) = sum_over (map F l) term)
    by (intros F term l; unfold sum_over; induction l; simpl; congruence).
  unfold has_true_generator, generator, Ito.variance. 
  rewrite (sums (along o s x) (fun F => Derive.Derive (Derive.Derive F) 0)),
    (sums (along o s x) (fun F => Derive.Derive F 0 ^ 2)).
  rewrite <- same, <- (along_carries _ W drifts).
  rewrite <- (sums _ (fun F => Derive.Derive (Derive.Derive F) 0)), <- (sums _ (fun F => Derive.Derive F 0 ^ 2)).
  intros (smooth & value & squares). split; [|split].
  - apply (Forall_map (along o s x) twice_differentiable). cbn [map]. rewrite <- same, <- (along_carries _ W drifts).
    exact (proj2 (Forall_map _ _ _) smooth).
  - rewrite graph_at_carries by (apply named; simpl; auto). exact value.
  - intros k wanted. rewrite wanted in variance.
    rewrite graph_at_carries by (apply (all_below_spec _ _ variance); now left).
    apply squares. simpl. now rewrite wanted.
Qed.

End Carrying.

Theorem has_generator_sound o how s guess x :
  has_generator o how s guess = true -> regular o s x -> has_true_generator o s x.
Proof.
  intros [[verified named]%andb_prop checked]%andb_prop ?.
  apply (generator_carries o how s verified x named), (check_generator_sound _ _ _ checked). now apply regular_carries.
Qed.
