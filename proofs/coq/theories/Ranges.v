(** * Exact interval arithmetic in the rationals *)

From Coq Require Export Lra Lia Psatz Bool.
From Outward Require Export Spec.

Notation "'do' x <- e ; rest" := (match e with Some x => rest | None => None end)
  (at level 200, x pattern, e at level 100, rest at level 200).

(** Takes apart a hypothesis that a chain of [do] and [if] gave [Some] result. *)
Ltac succeeded H :=
  repeat match type of H with
  | match ?e with _ => _ end = Some _ => destruct e eqn:?; try discriminate H
  end;
  try (injection H as H; try subst).

Ltac conjuncts :=
  repeat match goal with H : _ && _ = true |- _ => apply andb_prop in H; destruct H end.

(** ** Rationals as reals *)

Lemma Q2R_whole z : Q2R (z # 1) = IZR z.
Proof. unfold Q2R; simpl; field. Qed.

Lemma Q2R_reduced q : Q2R (Qred q) = Q2R q.
Proof. apply Qeq_eqR, Qred_correct. Qed.

Lemma Q2R_inverse q : Q2R (/ q) = / Q2R q.
Proof.
  destruct (Qeq_dec q 0) as [zero|]; [|now apply Q2R_inv].
  rewrite (Qeq_eqR (/ q) 0), (Qeq_eqR q 0 zero), Q2R_whole, Rinv_0 by now rewrite zero. reflexivity.
Qed.

Lemma Qle_boolP a b : BoolSpec (Q2R a <= Q2R b) (Q2R b < Q2R a) (Qle_bool a b).
Proof.
  destruct (Qle_bool a b) eqn:E; constructor.
  - now apply Qle_Rle, Qle_bool_iff.
  - apply Qlt_Rlt, Qnot_le_lt. rewrite <- Qle_bool_iff. congruence.
Qed.

Lemma Qeq_bool_real a b : Qeq_bool a b = true -> Q2R a = Q2R b.
Proof. intro. now apply Qeq_eqR, Qeq_bool_iff. Qed.

Definition least (a b : Q) := if Qle_bool a b then a else b.
Definition greatest (a b : Q) := if Qle_bool a b then b else a.
Definition size (a : Q) := greatest a (- a).
Fixpoint raised (a : Q) (n : nat) : Q := match n with O => 1%Q | S n => (a * raised a n)%Q end.

(** Splits each minimum, maximum and absolute value into its two cases. *)
Ltac by_cases :=
  unfold Rmin, Rmax, Rabs in *;
  repeat match goal with
  | |- context [Rle_dec ?a ?b] => destruct (Rle_dec a b)
  | |- context [Rcase_abs ?a] => destruct (Rcase_abs a)
  | H : context [Rle_dec ?a ?b] |- _ => destruct (Rle_dec a b)
  | H : context [Rcase_abs ?a] |- _ => destruct (Rcase_abs a)
  end.

Lemma Q2R_least a b : Q2R (least a b) = Rmin (Q2R a) (Q2R b).
Proof. unfold least. destruct (Qle_boolP a b); by_cases; lra. Qed.

Lemma Q2R_greatest a b : Q2R (greatest a b) = Rmax (Q2R a) (Q2R b).
Proof. unfold greatest. destruct (Qle_boolP a b); by_cases; lra. Qed.

Lemma Q2R_size a : Q2R (size a) = Rabs (Q2R a).
Proof. unfold size. rewrite Q2R_greatest, Q2R_opp. by_cases; lra. Qed.

Lemma Q2R_raised a n : Q2R (raised a n) = Q2R a ^ n.
Proof. induction n; simpl; [apply Q2R_whole | now rewrite Q2R_mult, IHn]. Qed.

Lemma Q2R_quotient a b : Q2R (a / b) = Q2R a / Q2R b.
Proof. unfold Qdiv. now rewrite Q2R_mult, Q2R_inverse. Qed.

Global Hint Rewrite Q2R_whole Q2R_reduced Q2R_inverse Q2R_quotient Q2R_plus Q2R_minus Q2R_mult Q2R_opp
  Q2R_least Q2R_greatest Q2R_size Q2R_raised : real.
Ltac to_reals := autorewrite with real in *.

(** ** Ranges *)

Definition range := (Q * Q)%type.
Definition inside (x : R) (r : range) := Q2R (fst r) <= x <= Q2R (snd r).

Definition exactly (a : Q) : range := (a, a).
Definition sum (r s : range) : range := (fst r + fst s, snd r + snd s)%Q.
Definition opposite (r : range) : range := (- snd r, - fst r)%Q.
Definition hull (r s : range) : range := (least (fst r) (fst s), greatest (snd r) (snd s)).
Definition scaled (a : Q) (r : range) : range := hull (exactly (a * fst r)) (exactly (a * snd r)).
Definition product (r s : range) : range := hull (scaled (fst r) s) (scaled (snd r) s).
Definition sizes (r : range) : range := (greatest 0 (greatest (fst r) (- snd r)), greatest (- fst r) (snd r)).
Definition power (r : range) (n : nat) : range :=
  let r := if Nat.even n then sizes r else r in (raised (fst r) n, raised (snd r) n).
Definition inverse (r : range) : option range :=
  if Qle_bool (fst r) 0 && Qle_bool 0 (snd r) then None else Some (/ snd r, / fst r)%Q.

Ltac ends := unfold inside in *; cbn [fst snd exactly sum opposite hull sizes] in *; to_reals.

Lemma exactly_sound a : inside (Q2R a) (exactly a).
Proof. ends; lra. Qed.

Lemma sum_sound x y r s : inside x r -> inside y s -> inside (x + y) (sum r s).
Proof. intros; ends; lra. Qed.

Lemma opposite_sound x r : inside x r -> inside (- x) (opposite r).
Proof. intros; ends; lra. Qed.

Lemma hull_sound x y z r s : inside x r -> inside y s -> x <= z <= y \/ y <= z <= x -> inside z (hull r s).
Proof. intros; ends; by_cases; lra. Qed.

Lemma scaled_sound a x r : inside x r -> inside (Q2R a * x) (scaled a r).
Proof.
  intro. eapply hull_sound; try apply exactly_sound. ends.
  destruct (Rle_dec 0 (Q2R a)); [left | right]; nra.
Qed.

Lemma product_sound x y r s : inside x r -> inside y s -> inside (x * y) (product r s).
Proof.
  intros [] ?. eapply hull_sound; try (apply scaled_sound; eassumption).
  destruct (Rle_dec 0 y); [left | right]; nra.
Qed.

Lemma sizes_sound x r : inside x r -> inside (Rabs x) (sizes r).
Proof. intros; ends; by_cases; lra. Qed.

Lemma even_power x n : Nat.even n = true -> x ^ n = Rabs x ^ n.
Proof. intros [k ->]%Nat.even_spec. now rewrite !pow_mult, pow2_abs. Qed.

Lemma odd_power_increases x y n : Nat.even n = false -> x <= y -> x ^ n <= y ^ n.
Proof.
  destruct n as [|n]; [discriminate|]. rewrite Nat.even_succ, <- Nat.negb_even, negb_false_iff.
  intros even ?. simpl. rewrite (even_power x n even), (even_power y n even).
  pose proof (pow_le _ n (Rabs_pos x)). pose proof (pow_le _ n (Rabs_pos y)).
  destruct (Rle_dec 0 x); [|destruct (Rle_dec 0 y); [nra|]].
  - assert (Rabs x ^ n <= Rabs y ^ n) by (apply pow_incr; clear - H r; by_cases; lra). nra.
  - assert (Rabs y ^ n <= Rabs x ^ n) by (apply pow_incr; clear - H n1; by_cases; lra). nra.
Qed.

Lemma power_sound x r n : inside x r -> inside (x ^ n) (power r n).
Proof.
  intro H. unfold power, inside. cbn [fst snd]. rewrite !Q2R_raised. destruct (Nat.even n) eqn:parity.
  - rewrite (even_power x n parity). destruct (sizes_sound x r H).
    split; apply pow_incr; split; auto using Rabs_pos. cbn. to_reals. apply Rmax_l.
  - destruct H. split; now apply odd_power_increases.
Qed.

Lemma inverse_sound x r s : inside x r -> inverse r = Some s -> x <> 0 /\ inside (/ x) s.
Proof.
  unfold inverse. intros H E.
  destruct (Qle_boolP (fst r) 0), (Qle_boolP 0 (snd r)); try discriminate; injection E as <-; ends; (split; [lra|]).
  2,3: split; apply Rinv_le_contravar; lra.
  split; apply Ropp_le_cancel; rewrite <- !Rinv_opp; apply Rinv_le_contravar; lra.
Qed.

Definition difference (r s : range) : range := sum r (opposite s).
Definition quotient (r s : range) : option range := do t <- inverse s; Some (product r t).

Lemma difference_sound x y r s : inside x r -> inside y s -> inside (x - y) (difference r s).
Proof. intros. now apply sum_sound, opposite_sound. Qed.

Lemma quotient_sound x y r s t : inside x r -> inside y s -> quotient r s = Some t -> y <> 0 /\ inside (x / y) t.
Proof.
  unfold quotient. intros X Y. destruct (inverse s) eqn:E; intros [= <-]. destruct (inverse_sound _ _ _ Y E).
  split; [easy | now apply product_sound].
Qed.

(** ** Expressions *)

Inductive expression :=
| Var (k : variable)
| Num (a : Q)
| Add (a b : expression)
| Mul (a b : expression)
| Pow (a : expression) (n : nat).

Definition Sub a b := Add a (Mul (Num (-1)) b).

Fixpoint meaning (v : valuation) (e : expression) : R :=
  match e with
  | Var k => v k
  | Num a => Q2R a
  | Add a b => meaning v a + meaning v b
  | Mul a b => meaning v a * meaning v b
  | Pow a n => meaning v a ^ n
  end.

Fixpoint range_of (known : variable -> option range) (e : expression) : option range :=
  match e with
  | Var k => known k
  | Num a => Some (exactly a)
  | Add a b => do r <- range_of known a; do s <- range_of known b; Some (sum r s)
  | Mul a b => do r <- range_of known a; do s <- range_of known b; Some (product r s)
  | Pow a n => do r <- range_of known a; Some (power r n)
  end.

Lemma range_of_sound v known : (forall k r, known k = Some r -> inside (v k) r) ->
  forall e r, range_of known e = Some r -> inside (meaning v e) r.
Proof.
  intros sound. induction e; simpl; intros r E; succeeded E;
    auto using exactly_sound, sum_sound, product_sound, power_sound.
Qed.
