(** * Exact evaluation at a rational point, for counterexamples

    A node gets no value if it may be irrational, or if it is a rounding error. *)

From Outward Require Import Ranges Table Executions.

Fixpoint exact_row (values : table Q) (row : weights) (sum : Q) : option Q :=
  match row with
  | [] => Some sum
  | (k, w) :: rest => do a <- get values k; exact_row values rest (Qred (sum + w * a))
  end.

Definition exact_node (values : table Q) (n : node) : option Q :=
  match n with
  | Affine row bias => exact_row values row bias
  | Product i j => do a <- get values i; do b <- get values j; Some (a * b)%Q
  | Maximum i j => do a <- get values i; do b <- get values j; Some (greatest a b)
  | Apply Relu i => do a <- get values i; Some (greatest 0 a)
  | Apply Abs i => do a <- get values i; Some (size a)
  | Apply (Power n) i => do a <- get values i; Some (raised a n)
  | Apply Reciprocal i => do a <- get values i; if Qle_bool (size a) 0 then None else Some (/ a)%Q
  | _ => None
  end.

(** Longer numbers are dropped, to bound the work. *)
Definition longest : Z := Z.pow_pos 2 32768.
Definition is_short (a : Q) : bool := (Z.max (Z.abs (Qnum a)) (Zpos (Qden a)) <=? longest)%Z.

Fixpoint exact_nodes (values : table Q) (k : variable) (nodes : list node) : table Q :=
  match nodes with
  | [] => values
  | n :: rest =>
      let values :=
        match exact_node values n with Some a => if is_short a then set values k a else values | None => values end in
      exact_nodes values (S k) rest
  end.

Definition as_valuation (point : list Q) : valuation := fun k => Q2R (nth k point 0%Q).

Definition evaluate (o : obligation) (point : list Q) : table Q :=
  let start :=
    fold_right (fun k t => set t k (nth k point 0%Q)) (blank (inputs o + length (nodes o))) (seq 0 (inputs o)) in
  exact_nodes start (inputs o) (nodes o).

Fixpoint lies_in (values : table Q) (k : variable) (b : box) : bool :=
  match b with
  | [] => true
  | (lo, hi) :: rest =>
      match get values k with Some a => Qle_bool lo a && Qle_bool a hi && lies_in values (S k) rest | None => false end
  end.

Definition is_met (values : table Q) (t : term) : bool :=
  match get values (left_side t) with
  | Some a => if strict t then negb (Qle_bool 0 a) else Qle_bool a 0
  | None => false
  end.

Definition is_counterexample (o : obligation) (point : list Q) : bool :=
  let values := evaluate o point in
  well_shaped o && (length (equations o) =? 0)%nat
  && existsb (lies_in values 0%nat) (boxes o) && existsb (forallb (is_met values)) (alternatives o).

Section Soundness.
Variable v : valuation.
Let exact := everywhere (fun k a => v k = Q2R a).

Lemma exact_row_sound values row : exact values -> forall sum a, exact_row values row sum = Some a ->
  weighted row v + Q2R sum = Q2R a.
Proof.
  intro V. induction row as [|[k w] rest IH]; cbn [exact_row weighted]; intros sum a; [intros [= <-]; ring|].
  destruct (get values k) eqn:K; [|discriminate]. intros <-%IH. to_reals. rewrite (V _ _ K). ring.
Qed.

Lemma exact_node_sound values n y a : exact values -> may_be v n y -> exact_node values n = Some a -> y = Q2R a.
Proof.
  intros V value. destruct n as [row bias|i j|i j|f i| |]; try discriminate; cbn [exact_node may_be] in *.
  1: rewrite value; now apply exact_row_sound.
  1,2: destruct (get values i) eqn:I, (get values j) eqn:J; intros [= <-]; to_reals;
    now rewrite <- (V _ _ I), <- (V _ _ J).
  destruct f; try discriminate; destruct (get values i) as [b|] eqn:I; try discriminate; rewrite (V _ _ I) in value.
  4: destruct (Qle_boolP (size b) 0); [discriminate|].
  all: intros [= <-]; to_reals; apply value; simpl; try easy. by_cases; lra.
Qed.

Lemma exact_nodes_sound nodes :
  forall values k, exact values -> execution v k nodes -> exact (exact_nodes values k nodes).
Proof.
  induction nodes as [|n rest IH]; intros values k V; [easy|]. intros []. apply IH; [|easy].
  destruct (exact_node values n) eqn:E; [|easy]. destruct (is_short _); [|easy].
  apply everywhere_set; eauto using exact_node_sound.
Qed.

(** Every execution from the point has the values that [evaluate] gives. *)
Theorem evaluate_sound o point : agree (inputs o) (as_valuation point) v -> execution v (inputs o) (nodes o) ->
  forall k a, get (evaluate o point) k = Some a -> v k = Q2R a.
Proof.
  intros same runs. apply exact_nodes_sound; [|easy].
  assert (early : forall i, In i (seq 0 (inputs o)) -> (i < inputs o)%nat) by (intros i ?%in_seq; lia).
  induction (seq 0 (inputs o)); simpl in *; [apply everywhere_blank|].
  apply everywhere_set; [apply IHl; auto | symmetry; auto using same].
  apply same. auto.
Qed.

Lemma lies_in_sound values b : exact values -> forall k, lies_in values k b = true -> in_box v k b.
Proof.
  intro V. induction b as [|[lo hi] rest IH]; simpl; intro k; [easy|]. destruct (get values k) as [a|] eqn:K; [|easy].
  rewrite (V _ _ K). destruct (Qle_boolP lo a), (Qle_boolP a hi); try easy. auto.
Qed.

Lemma is_met_sound values t : exact values -> is_met values t = true -> met v t.
Proof.
  unfold is_met, met. intro V. destruct (get values _) as [a|] eqn:K; [|easy]. rewrite (V _ _ K).
  destruct (strict t); [destruct (Qle_boolP 0 a) | destruct (Qle_boolP a 0)]; to_reals; easy.
Qed.

End Soundness.

Theorem is_counterexample_sound o point : is_counterexample o point = true ->
  let v := computed (as_valuation point) (inputs o) (nodes o) in
  exists b, In b (boxes o) /\ runs_in o b v /\ Exists (Forall (met v)) (alternatives o).
Proof.
  intros [[[shaped none]%andb_prop (b & ? & ?)%existsb_exists]%andb_prop (goal & ? & meets)%existsb_exists]%andb_prop v.
  assert (runs : execution v (inputs o) (nodes o))
    by (unfold well_shaped in shaped; conjuncts; now apply computed_is_execution).
  pose proof (evaluate_sound v o point (computed_agrees _ _ _) runs) as V.
  exists b. repeat split; [easy | eapply lies_in_sound; eauto | easy | now destruct (equations o) |].
  apply Exists_exists. exists goal. split; [easy|]. apply Forall_forall. intros t ?.
  eapply is_met_sound, forallb_forall; eauto.
Qed.
