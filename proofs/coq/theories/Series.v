(** * Polynomials with whole coefficients, in symbols that lie between −1 and 1

    A [model] is such a polynomial and a bound on its error. Products drop the terms of high degree into the error. *)

From Outward Require Import Ranges Fixed.

(** [Times k p q] is εₖ·p + q. The functions keep the latest symbol outermost. No lemma needs that order. *)
Inductive series := Whole (a : Z) | Times (k : variable) (p q : series).
Record model := { shape : series; slack : Z }.

Fixpoint joined (p : series) : series -> series :=
  fix joined_p q :=
    match p, q with
    | Whole a, Whole b => Whole (a + b)
    | Whole _, Times j q1 q0 => Times j q1 (joined_p q0)
    | Times i p1 p0, Whole _ => Times i p1 (joined p0 q)
    | Times i p1 p0, Times j q1 q0 =>
        if (i =? j)%nat then Times i (joined p1 q1) (joined p0 q0)
        else if (j <? i)%nat then Times i p1 (joined p0 q)
        else Times j q1 (joined_p q0)
    end.

Fixpoint each_coefficient (change : Z -> Z) (p : series) : series :=
  match p with
  | Whole a => Whole (change a)
  | Times k p q => Times k (each_coefficient change p) (each_coefficient change q)
  end.

Fixpoint times_symbol (k : variable) (p : series) : series :=
  match p with
  | Times j p1 p0 => if (k <? j)%nat then Times j (times_symbol k p1) (times_symbol k p0) else Times k p (Whole 0)
  | Whole a => if (a =? 0)%Z then p else Times k p (Whole 0)
  end.

Definition reach (ends : Z * Z) : Z := Z.max (- fst ends) (snd ends).

(** A lower and an upper bound, which know that ε² is not negative. *)
Fixpoint span (p : series) : Z * Z :=
  match p with
  | Whole a => (a, a)
  | Times k p1 p0 =>
      let (l, h) := span p0 in
      let odd (r : Z) := (l - r, h + r)%Z in
      match p1 with
      | Times j even rest =>
          if (j =? k)%nat then
            let (e, o) := (span even, odd (reach (span rest))) in (fst o + Z.min 0 (fst e), snd o + Z.max 0 (snd e))%Z
          else odd (reach (span p1))
      | Whole a => odd (Z.abs a)
      end
  end.

Fixpoint count_terms (p : series) : Z := match p with Whole _ => 1 | Times _ p q => count_terms p + count_terms q end.

(** ** Models *)

Definition exact (p : series) : model := {| shape := p; slack := 0 |}.
Definition widened (e : Z) (m : model) : model := {| shape := shape m; slack := slack m + e |}.
Definition model_span (m : model) : Z * Z := let (l, h) := span (shape m) in (l - slack m, h + slack m)%Z.

Definition model_sum (m n : model) : model := {| shape := joined (shape m) (shape n); slack := slack m + slack n |}.
Definition multiple (a : Z) (m : model) : model :=
  {| shape := each_coefficient (Z.mul a) (shape m); slack := Z.abs a * slack m |}.
Definition shifted (k : variable) (m : model) : model := {| shape := times_symbol k (shape m); slack := slack m |}.

Definition divided (d : positive) (m : model) : model :=
  {| shape := each_coefficient (fun a => floor a d) (shape m); slack := ceiling (slack m) d + count_terms (shape m) |}.

Fixpoint truncated (degree : nat) (p : series) : model :=
  match p with
  | Whole _ => exact p
  | Times k p1 p0 =>
      let rest := truncated degree p0 in
      match degree with
      | O => widened (reach (span p1)) rest
      | S lower =>
          let first := truncated lower p1 in
          {| shape := Times k (shape first) (shape rest); slack := slack first + slack rest |}
      end
  end.

(** Models of the same number, from the given degree down to 0. *)
Fixpoint truncations (degree : nat) (m : model) : list model :=
  let kept := widened (slack m) (truncated degree (shape m)) in
  kept :: match degree with O => [] | S lower => truncations lower kept end.

(** p·y, where |y| ≤ [size]. Each factor ε of a term of p takes the next, shorter model of y. *)
Fixpoint series_times (p : series) (ys : list model) (size : Z) : model :=
  match ys, p with
  | [], _ => {| shape := Whole 0; slack := reach (span p) * size |}
  | y :: _, Whole a => multiple a y
  | _ :: shorter, Times k p1 p0 => model_sum (shifted k (series_times p1 shorter size)) (series_times p0 ys size)
  end.

Definition model_product (degree : nat) (m n : model) : model :=
  let size := reach (model_span n) in widened (slack m * size) (series_times (shape m) (truncations degree n) size).

(** ** Soundness *)

Section Meaning.
Variable e : valuation.
Hypothesis small : forall k, -1 <= e k <= 1.

Fixpoint height (p : series) : R := match p with Whole a => IZR a | Times k p q => e k * height p + height q end.

Definition models (m : model) (y : R) := - IZR (slack m) <= y - height (shape m) <= IZR (slack m).
Definition between (y : R) (ends : Z * Z) := IZR (fst ends) <= y <= IZR (snd ends).

Ltac parts := unfold models, between in *; cbn [shape slack fst snd height exact widened] in *; from_integers.

Lemma bounded_product a b x y : - a <= x <= a -> - b <= y <= b -> - (a * b) <= x * y <= a * b.
Proof. nra. Qed.

Lemma symbol_shrinks k y r : - r <= y <= r -> - r <= e k * y <= r.
Proof. pose proof (small k). nra. Qed.

Lemma reach_sound y ends : between y ends -> - IZR (reach ends) <= y <= IZR (reach ends).
Proof. unfold reach. parts. by_cases; lra. Qed.

Lemma height_joined p : forall q, height (joined p q) = height p + height q.
Proof.
  induction p as [a|i p1 IH1 p0 IH0]; induction q as [b|j q1 _ q0 IHq]; cbn [joined] in *.
  4: destruct (Nat.eqb_spec i j) as [->|]; [|destruct (j <? i)%nat].
  all: cbn [height] in *; rewrite ?plus_IZR, ?IHq, ?IH1, ?IH0; cbn [height]; ring.
Qed.

Lemma height_times_symbol k p : height (times_symbol k p) = e k * height p.
Proof.
  induction p as [a|j]; cbn [times_symbol]; [destruct (Z.eqb_spec a 0) as [->|] | destruct (k <? j)%nat];
    cbn [height]; rewrite ?IHp1, ?IHp2; ring.
Qed.

Lemma span_sound : forall p, between (height p) (span p).
Proof.
  fix IH 1. intros [a|k p1 p0]; [simpl; parts; lra|]. pose proof (IH p0) as rest.
  pose proof (symbol_shrinks k _ _ (reach_sound _ _ (IH p1))) as whole.
  cbn [span]. destruct (span p0) as [l h], p1 as [a|j even odd].
  - clear IH whole. pose proof (small k). parts. by_cases; nra.
  - pose proof (IH even) as squared. pose proof (symbol_shrinks k _ _ (reach_sound _ _ (IH odd))). clear IH.
    destruct (Nat.eqb_spec j k) as [->|]; parts; [clear whole | lra].
    assert (0 <= e k * e k <= 1) by (pose proof (small k); nra).
    enough (Rmin 0 (IZR (fst (span even))) <= e k * e k * height even <= Rmax 0 (IZR (snd (span even)))) by lra.
    revert H0 squared. generalize (e k * e k). clear. intros. by_cases; nra.
Qed.

Lemma exact_sound p : models (exact p) (height p).
Proof. parts. lra. Qed.

Lemma widened_sound m x y error : models m x -> - IZR error <= y - x <= IZR error -> models (widened error m) y.
Proof. intros. parts. lra. Qed.

Lemma model_span_sound m y : models m y -> between y (model_span m).
Proof. unfold model_span. pose proof (span_sound (shape m)). destruct (span _). parts. lra. Qed.

Lemma model_sum_sound m n x y : models m x -> models n y -> models (model_sum m n) (x + y).
Proof. unfold model_sum. intros. parts. rewrite height_joined. lra. Qed.

Lemma multiple_sound a m y : models m y -> models (multiple a m) (IZR a * y).
Proof.
  unfold multiple. intro. parts.
  replace (height (each_coefficient _ _)) with (IZR a * height (shape m))
    by (clear; induction (shape m) as [|? ? IH1 ? IH0]; simpl; rewrite <- ?IH1, <- ?IH0, ?mult_IZR; ring).
  by_cases; nra.
Qed.

Lemma shifted_sound k m y : models m y -> models (shifted k m) (e k * y).
Proof. unfold shifted. intros H%(symbol_shrinks k). parts. rewrite height_times_symbol. lra. Qed.

Lemma divided_sound d m y : models m (IZR (Zpos d) * y) -> models (divided d m) y.
Proof.
  assert (rounding : forall p, - (IZR (Zpos d) * IZR (count_terms p))
    <= height p - IZR (Zpos d) * height (each_coefficient (fun a => floor a d) p)
    <= IZR (Zpos d) * IZR (count_terms p)).
  { induction p as [a|k p IH1 q IH0]; cbn [each_coefficient count_terms height]; from_integers.
    - pose proof (floor_bounds a d). lra.
    - apply (symbol_shrinks k) in IH1. lra. }
  specialize (rounding (shape m)). destruct (floor_bounds (- slack m) d) as [ceiled _]. unfold divided, ceiling. intro.
  parts. split; apply (Rmult_le_reg_l _ _ _ (positive_real d)); lra.
Qed.

Lemma truncated_sound p : forall degree, models (truncated degree p) (height p).
Proof.
  induction p as [a|k p1 IH1 p0 IH0]; intro degree; [apply exact_sound|]. specialize (IH0 degree).
  destruct degree as [|lower]; cbn [truncated].
  - pose proof (symbol_shrinks k _ _ (reach_sound _ _ (span_sound p1))). parts. lra.
  - pose proof (symbol_shrinks k _ _ (IH1 lower)). parts. lra.
Qed.

Lemma truncations_sound y degree : forall m, models m y -> Forall (fun n => models n y) (truncations degree m).
Proof.
  induction degree; intros m M; cbn [truncations]; constructor; eauto using widened_sound, truncated_sound.
Qed.

Lemma series_times_sound y size p : - IZR size <= y <= IZR size ->
  forall ys, Forall (fun n => models n y) ys -> models (series_times p ys size) (height p * y).
Proof.
  intro bounded.
  assert (dropped : forall p, models {| shape := Whole 0; slack := reach (span p) * size |} (height p * y)).
  { intro q. pose proof (bounded_product _ _ _ _ (reach_sound _ _ (span_sound q)) bounded). parts. lra. }
  induction p as [a|k p1 IH1 p0 IH0]; intros [|n shorter] all; try apply dropped; inversion all;
    cbn [series_times height].
  - now apply multiple_sound.
  - rewrite Rmult_plus_distr_r, Rmult_assoc. auto using model_sum_sound, shifted_sound.
Qed.

Lemma model_product_sound degree m n x y : models m x -> models n y -> models (model_product degree m n) (x * y).
Proof.
  intros M N. pose proof (reach_sound _ _ (model_span_sound _ _ N)) as bounded.
  eapply widened_sound; [apply (series_times_sound _ _ _ bounded), truncations_sound, N|].
  pose proof (bounded_product _ _ _ _ M bounded). from_integers. lra.
Qed.

End Meaning.
