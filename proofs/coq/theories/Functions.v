(** * The range of each function, its two derivatives, and the band between two parallel lines that holds it *)

From Coquelicot Require Import Coquelicot.
From Outward Require Import Ranges Elementary.

Definition same_function (f g : function) : {f = g} + {f <> g}.
Proof. decide equality. apply Nat.eq_dec. Defined.

(** ** Ranges *)

Definition falling_sigmoid (r : range) : option range := do e <- exp_range r; inverse (sum (exactly 1) e).

Definition sigmoid_range (r : range) : option range :=
  if Qle_bool (-900) (fst r) then falling_sigmoid (opposite r)
  else if Qle_bool (snd r) 900 then do s <- falling_sigmoid r; Some (sum (exactly 1) (opposite s))
  else Some (0, 1)%Q.

Definition sinh_range (r : range) : option range :=
  do rising <- exp_range r; do falling <- exp_range (opposite r); Some (scaled (/ 2) (difference rising falling)).

(** A result also shows that all of [r] is in the function's domain. *)
Definition function_range (f : function) (r : range) : option range :=
  match f with
  | Relu => Some (greatest 0 (fst r), greatest 0 (snd r))
  | Abs => Some (sizes r)
  | Power n => Some (power r n)
  | Reciprocal => inverse r
  | Sqrt => if Qle_bool 0 (fst r) then sqrt_range r else None
  | Exp => exp_range r
  | Log => log_range r
  | Sin => sin_range r
  | Cos => cos_range r
  | Atan => atan_range r
  | Sinh => sinh_range r
  | Cosh => do s <- sinh_range (scaled (/ 2) r); Some (sum (scaled 2 (power s 2)) (exactly 1))
  | Tanh => do s <- sigmoid_range (scaled 2 r); Some (sum (scaled 2 s) (exactly (-1)))
  | Sigmoid => sigmoid_range r
  | SineTail =>
      let (l, m) := sizes r in
      Some (if Qle_bool m 4 then (1 - m * m / 20, 1 - l * l / 20 + m * m * (m * m) / 840) else (0, 1))%Q
  end.

Lemma falling_sigmoid_sound x r s : inside x r -> falling_sigmoid r = Some s -> inside (/ (1 + exp x)) s.
Proof.
  unfold falling_sigmoid. intros H E. succeeded E. eapply inverse_sound; [|exact E].
  rewrite <- (Q2R_whole 1). eauto using sum_sound, exactly_sound, exp_range_sound.
Qed.

Lemma sigmoid_range_sound x r s : inside x r -> sigmoid_range r = Some s -> inside (value Sigmoid x) s.
Proof.
  unfold sigmoid_range. intros H E. simpl. pose proof (exp_pos x). pose proof (exp_pos (- x)).
  assert (mirror : / (1 + exp (- x)) = 1 - / (1 + exp x)) by (rewrite exp_Ropp; field; lra).
  destruct (Qle_bool _ _); [eauto using falling_sigmoid_sound, opposite_sound|].
  destruct (Qle_bool _ _).
  - destruct (falling_sigmoid r) eqn:F; [|discriminate]. injection E as <-.
    apply (falling_sigmoid_sound x) in F; [|easy]. ends. lra.
  - injection E as <-. ends.
    pose proof (Rinv_0_lt_compat (1 + exp x)). pose proof (Rinv_0_lt_compat (1 + exp (- x))). lra.
Qed.

Lemma sinh_range_sound x r s : inside x r -> sinh_range r = Some s -> inside (sinh x) s.
Proof.
  unfold sinh_range. intros H E. succeeded E.
  replace (sinh x) with (Q2R (/ 2) * (exp x - exp (- x))) by (unfold sinh; to_reals; field).
  eauto 6 using scaled_sound, difference_sound, opposite_sound, exp_range_sound.
Qed.

Lemma cosh_as_sinh x : cosh x = Q2R 2 * sinh (Q2R (/ 2) * x) ^ 2 + Q2R 1.
Proof.
  to_reals. unfold cosh, sinh. replace x with (/ 2 * x + / 2 * x) at 1 2 by field.
  rewrite !exp_Ropp, exp_plus. pose proof (exp_pos (/ 2 * x)). field. lra.
Qed.

Lemma tanh_as_sigmoid x : tanh x = 2 * value Sigmoid (2 * x) - 1.
Proof.
  unfold tanh, sinh, cosh. simpl. replace (2 * x) with (x + x) by ring.
  rewrite !exp_Ropp, exp_plus. pose proof (exp_pos x). field. split; nra.
Qed.

Lemma sine_tail_bounds x : let (y, tail) := (Rabs x, value SineTail x) in
  (y <= 4 -> 1 - y * y / 20 <= tail <= 1 - y * y / 20 + y * y * (y * y) / 840) /\ 0 <= tail <= 1.
Proof.
  cbn [value]. destruct (Req_EM_T x 0) as [->|nonzero]; [rewrite Rabs_R0; lra|].
  assert (positive : 0 < Rabs x) by now apply Rabs_pos_lt.
  assert (same : 6 * (Rabs x - sin (Rabs x)) = 6 * (x - sin x) / x ^ 3 * Rabs x ^ 3)
    by (by_cases; rewrite ?sin_neg; field; lra).
  revert positive same. generalize (6 * (x - sin x) / x ^ 3) as tail, (Rabs x) as y. intros tail y positive same.
  pose proof (pow_lt y 3 positive). pose proof (sin_lt_x y positive). pose proof (SIN_bound y).
  destruct (Rle_dec y 4) as [small|].
  - destruct (pre_sin_bound y 0) as [first fifth], (pre_sin_bound y 1) as [seventh _]; try lra.
    unfold sin_approx, sin_term in *. cbn [sum_f_R0 Nat.mul Nat.add] in *. rewrite ?fact_simpl, ?mult_INR in *.
    simpl in first, fifth, seventh. repeat split; apply Rmult_le_reg_r with (y ^ 3); lra.
  - assert (16 <= y * y) by nra. assert (16 * y <= y ^ 3) by nra.
    split; [lra|]. split; apply Rmult_le_reg_r with (y ^ 3); lra.
Qed.

Lemma function_range_sound f x r s : inside x r -> function_range f r = Some s ->
  in_domain f x /\ inside (value f x) s.
Proof.
  intros H E. destruct f; cbn [function_range in_domain] in *; try (split; [exact Logic.I|]).
  - injection E as <-. simpl. ends. by_cases; lra.
  - injection E as <-. now apply sizes_sound.
  - injection E as <-. now apply power_sound.
  - eapply inverse_sound; eauto.
  - destruct (Qle_boolP 0 (fst r)); [|discriminate]. split; [ends; lra | eapply sqrt_range_sound; eauto].
  - eapply exp_range_sound; eauto.
  - eapply log_range_sound; eauto.
  - eapply sin_range_sound; eauto.
  - eapply cos_range_sound; eauto.
  - eapply atan_range_sound; eauto.
  - eapply sinh_range_sound; eauto.
  - destruct (sinh_range _) eqn:S; [|discriminate]. injection E as <-. cbn [value]. rewrite cosh_as_sinh.
    eauto 7 using sum_sound, scaled_sound, power_sound, exactly_sound, sinh_range_sound.
  - destruct (sigmoid_range _) eqn:S; [|discriminate]. injection E as <-.
    apply (sigmoid_range_sound _ _ _ (scaled_sound 2 _ _ H)), (scaled_sound 2) in S.
    change (value Tanh x) with (tanh x). rewrite tanh_as_sigmoid. ends. lra.
  - eapply sigmoid_range_sound; eauto.
  - destruct (sizes_sound _ _ H) as [large small], (sine_tail_bounds x) as [near ?].
    assert (positive : 0 <= Q2R (fst (sizes r))) by (cbn [sizes fst]; to_reals; apply Rmax_l).
    destruct (sizes r) as [l m]. injection E as <-. cbn [fst snd] in *. destruct (Qle_boolP m 4); ends; [|easy].
    assert (Rabs x <= 4) as ?%near by lra.
    assert (Q2R l * Q2R l <= Rabs x * Rabs x <= Q2R m * Q2R m) by nra. pose proof (Rle_0_sqr (Rabs x)).
    assert (Rabs x * Rabs x * (Rabs x * Rabs x) <= Q2R m * Q2R m * (Q2R m * Q2R m)) by now apply Rmult_le_compat.
    lra.
Qed.

(** ** Derivatives

    Each is a formula in the argument x, the value y, and one more number z, the function's companion. *)

Definition smooth_at (f : function) (x : R) : Prop :=
  match f with Relu | Abs | SineTail => False | Reciprocal => x <> 0 | Sqrt | Log => 0 < x | _ => True end.

(** The companion is another function, of a formula in x and y. *)
Definition companion_of (f : function) (x y : expression) : option (function * expression) :=
  match f with
  | Sin => Some (Cos, x)
  | Cos => Some (Sin, x)
  | Atan => Some (Reciprocal, Add (Num 1) (Pow x 2))
  | Sinh => Some (Cosh, x)
  | Cosh => Some (Sinh, x)
  | Log => Some (Reciprocal, x)
  | Sqrt => Some (Reciprocal, y)
  | _ => None
  end.

Definition companion_value (f : function) (x : R) : R :=
  match companion_of f (Var 0%nat) (Var 1%nat) with
  | Some (g, argument) => value g (meaning (fun k => match k with 0%nat => x | _ => value f x end) argument)
  | None => 0
  end.

Definition whole (n : nat) := Num (Z.of_nat n # 1).

Definition first_formula (f : function) (x y z : expression) : expression :=
  match f with
  | Power n => Mul (whole n) (Pow x (pred n))
  | Reciprocal => Mul (Num (-1)) (Pow y 2)
  | Sqrt => Mul (Num (/ 2)) z
  | Exp => y
  | Log | Sin | Atan | Sinh | Cosh => z
  | Cos => Mul (Num (-1)) z
  | Tanh => Sub (Num 1) (Pow y 2)
  | Sigmoid => Mul y (Sub (Num 1) y)
  | Relu | Abs | SineTail => Num 0
  end.

Definition second_formula (f : function) (x y z : expression) : expression :=
  match f with
  | Power n => Mul (whole n) (Mul (whole (pred n)) (Pow x (pred (pred n))))
  | Reciprocal => Mul (Num 2) (Pow y 3)
  | Sqrt => Mul (Num (- / 4)) (Pow z 3)
  | Exp | Sinh | Cosh => y
  | Atan => Mul (Num (-2)) (Mul x (Pow z 2))
  | Log => Mul (Num (-1)) (Pow z 2)
  | Sin | Cos => Mul (Num (-1)) y
  | Tanh => Mul (Num (-2)) (Mul y (Sub (Num 1) (Pow y 2)))
  | Sigmoid => Mul (Mul y (Sub (Num 1) y)) (Sub (Num 1) (Mul (Num 2) y))
  | Relu | Abs | SineTail => Num 0
  end.

Definition at_point (f : function) (x : R) : valuation :=
  fun k => match k with 0%nat => x | 1%nat => value f x | _ => companion_value f x end.

Definition first (f : function) (x : R) := meaning (at_point f x) (first_formula f (Var 0%nat) (Var 1%nat) (Var 2%nat)).
Definition second (f : function) (x : R) :=
  meaning (at_point f x) (second_formula f (Var 0%nat) (Var 1%nat) (Var 2%nat)).

Ltac formulas :=
  unfold first, second;
  cbn [first_formula second_formula meaning at_point Sub whole companion_value companion_of value smooth_at] in *.

Lemma first_is_derivative f x : smooth_at f x -> is_derive (value f) x (first f x).
Proof.
  intro smooth. pose proof (exp_pos x). pose proof (exp_pos (- x)). pose proof (Rle_0_sqr x : 0 <= x * x).
  destruct f; formulas; try easy; unfold value, tanh, sinh, cosh; auto_derive; to_reals;
    rewrite <- ?INR_IZR_INZ; try (repeat split; lra); try (field; lra).
  field. now apply Rgt_not_eq, sqrt_lt_R0.
Qed.

Lemma second_is_derivative f x : smooth_at f x -> is_derive (first f) x (second f x).
Proof.
  intro smooth. pose proof (exp_pos x). pose proof (exp_pos (- x)). pose proof (sqrt_lt_R0 x).
  pose proof (Rle_0_sqr x : 0 <= x * x).
  destruct f; formulas; try easy; unfold tanh, sinh, cosh; auto_derive; to_reals;
    rewrite <- ?INR_IZR_INZ; try (repeat split; lra); field; lra.
Qed.

Definition smooth_on (f : function) (r : range) : bool :=
  match f with Relu | Abs | SineTail => false | Sqrt => negb (Qle_bool (fst r) 0) | _ => true end.

(** The range of a formula in x, y and z. A result also shows that [f] is smooth on all of [r]. *)
Definition formula_range (formula : expression) (f : function) (r : range) : option range :=
  do y <- (if smooth_on f r then function_range f r else None);
  let known k :=
    match k with
    | 0%nat => Some r
    | 1%nat => Some y
    | _ =>
        do (g, argument) <- companion_of f (Var 0%nat) (Var 1%nat);
        do t <- range_of (fun j => Some match j with 0%nat => r | _ => y end) argument;
        function_range g t
    end in
  range_of known formula.

Definition first_range (f : function) := formula_range (first_formula f (Var 0%nat) (Var 1%nat) (Var 2%nat)) f.
Definition second_range (f : function) := formula_range (second_formula f (Var 0%nat) (Var 1%nat) (Var 2%nat)) f.

Lemma formula_range_sound formula f x r s : inside x r -> formula_range formula f r = Some s ->
  smooth_at f x /\ inside (meaning (at_point f x) formula) s.
Proof.
  unfold formula_range. intros H E. destruct (smooth_on f r) eqn:smooth; [|discriminate].
  destruct (function_range f r) as [y|] eqn:Y; [|discriminate].
  destruct (function_range_sound _ _ _ _ H Y) as [domain in_y]. split.
  - destruct f; try easy. simpl in *. destruct (Qle_boolP (fst r) 0); [discriminate|]. ends. lra.
  - revert E. apply range_of_sound. intros [|[|k]] t; simpl; try now intros [= <-].
    unfold companion_value. destruct (companion_of f _ _) as [[g argument]|]; [|discriminate].
    destruct (range_of _ argument) eqn:A; [|discriminate]. apply function_range_sound.
    revert A. apply range_of_sound. now intros [|j] ? [= <-].
Qed.

Lemma first_range_sound f x r s : inside x r -> first_range f r = Some s -> smooth_at f x /\ inside (first f x) s.
Proof. apply formula_range_sound. Qed.

Lemma second_range_sound f x r s : inside x r -> second_range f r = Some s -> smooth_at f x /\ inside (second f x) s.
Proof. apply formula_range_sound. Qed.

(** ** Bands *)

Lemma mean_value (g g' : R -> R) p q : p <= q -> (forall t, p <= t <= q -> is_derive g t (g' t)) ->
  exists t, p <= t <= q /\ g q - g p = g' t * (q - p).
Proof.
  intros order derivative. generalize (MVT_gen g p q g'). cbv zeta. rewrite Rmin_left, Rmax_right by easy.
  intro theorem. apply theorem; intros t ?; [apply derivative; lra|].
  apply continuity_pt_filterlim, (ex_derive_continuous g). eexists. now apply derivative.
Qed.

(** A concave function is least at an end. *)
Lemma concave_above_ends (g g' g'' : R -> R) p q x : p <= x <= q ->
  (forall t, p <= t <= q -> is_derive g t (g' t) /\ is_derive g' t (g'' t) /\ g'' t <= 0) ->
  g p <= g x \/ g q <= g x.
Proof.
  intros between concave.
  destruct (mean_value g g' p x) as (a & ? & rise); [lra | intros; apply concave; lra |].
  destruct (mean_value g g' x q) as (b & ? & fall); [lra | intros; apply concave; lra |].
  destruct (mean_value g' g'' a b) as (c & ? & bend); [lra | intros; apply concave; lra |].
  assert (g'' c <= 0) by (apply concave; lra). assert (g' b <= g' a) by nra.
  destruct (Rle_dec 0 (g' a)); [left | right]; nra.
Qed.

(** The error of linear interpolation, on the side that [sign] chooses. *)
Lemma interpolation f sign slope most p q x : p <= x <= q -> 0 <= most ->
  (forall t, p <= t <= q -> smooth_at f t /\ sign * second f t <= most) ->
  let g t := sign * (value f t - slope * t) in
  let bulge := (q - p) * (q - p) / 8 * most in
  g p - bulge <= g x \/ g q - bulge <= g x.
Proof.
  intros between positive bounded g bulge.
  assert (most / 2 * ((x - p) * (q - x)) <= bulge).
  { unfold bulge. pose proof (Rmult_le_pos _ _ positive (pow2_ge_0 (p + q - 2 * x))). lra. }
  destruct (concave_above_ends (fun t => g t + most / 2 * ((t - p) * (q - t)))
    (fun t => sign * (first f t - slope) + most / 2 * (p + q - 2 * t))
    (fun t => sign * second f t - most) p q x between); [|left; lra | right; lra].
  intros t [smooth ?]%bounded.
  pose proof (first_is_derivative f t smooth) as once. pose proof (second_is_derivative f t smooth) as twice.
  unfold g. split; [|split; [|lra]]; auto_derive; try (eexists; eassumption).
  - rewrite (is_derive_unique (fun t : R => value f t) _ _ once). field.
  - rewrite (is_derive_unique (fun t : R => first f t) _ _ twice). field.
Qed.

Definition offset_at (f : function) (slope p : Q) : option range :=
  do y <- function_range f (exactly p); Some (sum y (exactly (- (slope * p)))).

(** The range of f(x) − slope·x for x in [p, q]. *)
Definition band_piece (f : function) (slope p q : Q) : option range :=
  do at_p <- offset_at f slope p;
  do at_q <- offset_at f slope q;
  do bend <- second_range f (p, q);
  let bulge := ((q - p) * (q - p) / 8)%Q in
  Some (sum (hull at_p at_q) (- (bulge * greatest 0 (snd bend)), bulge * greatest 0 (- fst bend))%Q).

(** The same, in pieces that end at the [cuts]. *)
Fixpoint band (f : function) (slope p q : Q) (cuts : list Q) : option range :=
  match cuts with
  | [] => band_piece f slope p q
  | cut :: rest => do a <- band_piece f slope p cut; do b <- band f slope cut q rest; Some (hull a b)
  end.

Lemma offset_at_sound f slope p r : offset_at f slope p = Some r -> inside (value f (Q2R p) - Q2R slope * Q2R p) r.
Proof.
  unfold offset_at. destruct (function_range _ _) eqn:Y; intros [= <-].
  apply (function_range_sound _ _ _ _ (exactly_sound p)) in Y. ends. lra.
Qed.

Lemma band_piece_sound f slope p q x r : inside x (p, q) -> band_piece f slope p q = Some r ->
  inside (value f x - Q2R slope * x) r.
Proof.
  unfold band_piece. intro H.
  destruct (offset_at f slope p) as [at_p|] eqn:P, (offset_at f slope q) as [at_q|] eqn:Q,
    (second_range f (p, q)) as [bend|] eqn:B; intros [= <-].
  apply offset_at_sound in P, Q.
  assert (bends := fun t H => second_range_sound f t (p, q) bend H B). ends.
  pose proof (Rmin_l (Q2R (fst at_p)) (Q2R (fst at_q))). pose proof (Rmin_r (Q2R (fst at_p)) (Q2R (fst at_q))).
  pose proof (Rmax_l (Q2R (snd at_p)) (Q2R (snd at_q))). pose proof (Rmax_r (Q2R (snd at_p)) (Q2R (snd at_q))).
  split.
  - destruct (interpolation f 1 (Q2R slope) (Rmax 0 (Q2R (snd bend))) _ _ x H (Rmax_l _ _)); [|lra..].
    intros t [? ?]%bends. split; [easy|]. pose proof (Rmax_r 0 (Q2R (snd bend))). lra.
  - destruct (interpolation f (-1) (Q2R slope) (Rmax 0 (- Q2R (fst bend))) _ _ x H (Rmax_l _ _)); [|lra..].
    intros t [? ?]%bends. split; [easy|]. pose proof (Rmax_r 0 (- Q2R (fst bend))). lra.
Qed.

Lemma band_sound f slope q x cuts : forall p r, inside x (p, q) -> band f slope p q cuts = Some r ->
  inside (value f x - Q2R slope * x) r.
Proof.
  induction cuts as [|cut rest IH]; cbn [band]; intros p r H E; [eapply band_piece_sound; eauto|].
  destruct (band_piece f slope p cut) eqn:A, (band f slope cut q rest) eqn:B; try discriminate. injection E as <-.
  destruct (Rle_dec x (Q2R cut)).
  - apply (band_piece_sound _ _ _ _ x) in A; ends; by_cases; lra.
  - apply IH in B; ends; by_cases; lra.
Qed.
