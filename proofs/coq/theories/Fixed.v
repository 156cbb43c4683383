(** * Fixed point: with a given [unit], the integer n stands for n / unit

    Integers have no limit, so nothing overflows. Each rounding is a floor or a ceiling, toward the safe side. *)

From Outward Require Import Ranges.

Lemma IZR_min a b : IZR (Z.min a b) = Rmin (IZR a) (IZR b).
Proof. destruct (Z.min_spec a b) as [[?%IZR_lt ->]|[?%IZR_le ->]]; by_cases; lra. Qed.

Lemma IZR_max a b : IZR (Z.max a b) = Rmax (IZR a) (IZR b).
Proof. destruct (Z.max_spec a b) as [[?%IZR_lt ->]|[?%IZR_le ->]]; by_cases; lra. Qed.

Global Hint Rewrite plus_IZR minus_IZR mult_IZR opp_IZR abs_IZR IZR_min IZR_max : whole.
Ltac from_integers := autorewrite with whole in *.

Lemma lebP a b : BoolSpec (IZR a <= IZR b) (IZR b < IZR a) (a <=? b)%Z.
Proof. destruct (Z.leb_spec a b); constructor; auto using IZR_le, IZR_lt. Qed.

Lemma positive_real p : 0 < IZR (Zpos p).
Proof. now apply IZR_lt. Qed.

Definition floor (n : Z) (d : positive) : Z := (n / Zpos d)%Z.
Definition ceiling (n : Z) (d : positive) : Z := (- floor (- n) d)%Z.

Lemma floor_bounds n d : IZR (Zpos d) * IZR (floor n d) <= IZR n <= IZR (Zpos d) * (IZR (floor n d) + 1).
Proof.
  rewrite <- plus_IZR, <- !mult_IZR. unfold floor.
  pose proof (Z.div_mod n (Zpos d)). pose proof (Z.mod_pos_bound n (Zpos d)). split; apply IZR_le; lia.
Qed.

Lemma floor_below n d y : IZR n <= IZR (Zpos d) * y -> IZR (floor n d) <= y.
Proof. pose proof (floor_bounds n d). pose proof (positive_real d). nra. Qed.

Lemma ceiling_above n d y : IZR (Zpos d) * y <= IZR n -> y <= IZR (ceiling n d).
Proof. intro. unfold ceiling. pose proof (floor_below (- n) d (- y)). from_integers. lra. Qed.

Section Unit.
Variable unit : positive.
Let s := IZR (Zpos unit).

Definition down (a : Q) : Z := floor (Zpos unit * Qnum a) (Qden a).
Definition up (a : Q) : Z := ceiling (Zpos unit * Qnum a) (Qden a).
Definition rational (n : Z) : Q := n # unit.

Lemma cleared a : IZR (Zpos unit * Qnum a) = IZR (Zpos (Qden a)) * (s * Q2R a).
Proof. rewrite mult_IZR. unfold Q2R, s. pose proof (positive_real (Qden a)). field. lra. Qed.

Lemma down_bounds a : IZR (down a) <= s * Q2R a <= IZR (down a) + 1.
Proof.
  generalize (floor_bounds (Zpos unit * Qnum a) (Qden a)). fold (down a). rewrite cleared.
  pose proof (positive_real (Qden a)). intros []. split; eapply Rmult_le_reg_l; eauto.
Qed.

Lemma up_above a : s * Q2R a <= IZR (up a).
Proof. apply ceiling_above. rewrite cleared. lra. Qed.

Lemma rational_scaled n : s * Q2R (rational n) = IZR n.
Proof. unfold Q2R, s. simpl. pose proof (positive_real unit). field. lra. Qed.

Lemma rounded_outward y r : inside y r -> IZR (down (fst r)) <= s * y <= IZR (up (snd r)).
Proof.
  intros []. pose proof (down_bounds (fst r)). pose proof (up_above (snd r)).
  assert (0 < s) by apply positive_real. nra.
Qed.

Lemma read_back y lo hi : IZR lo <= s * y <= IZR hi -> inside y (rational lo, rational hi).
Proof.
  rewrite <- (rational_scaled lo), <- (rational_scaled hi). assert (0 < s) by apply positive_real.
  intros []. split; eapply Rmult_le_reg_l; eauto.
Qed.

End Unit.
