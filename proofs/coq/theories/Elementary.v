(** * Enclosures of exp, log, sqrt, sin, cos, atan and π, from the Interval library on unbounded integers *)

From Interval Require Import Specific_stdz Specific_ops Float_full Interval Xreal Basic.
From Outward Require Import Ranges.

Module F := SpecificFloat StdZRadix2.
Module I := FloatIntervalFull F.

Definition bits := F.PtoP 60.

Definition around (a : Q) : I.type := I.div bits (I.fromZ bits (Qnum a)) (I.fromZ bits (Zpos (Qden a))).
Definition to_interval (r : range) : I.type := I.join (around (fst r)) (around (snd r)).

Definition to_rational (x : F.type) : option Q :=
  match F.toF x with
  | Fnan => None
  | Fzero => Some 0%Q
  | Float negative m e =>
      let m := if negative then Zneg m else Zpos m in
      Some match e with
           | Z0 => m # 1
           | Zpos e => (m * Z.pow_pos 2 e) # 1
           | Zneg e => (m # 1) / (Z.pow_pos 2 e # 1)
           end%Q
  end.

Definition to_range (i : I.type) : option range :=
  match i with
  | Float.Inan => None
  | Float.Ibnd l u => do lo <- to_rational l; do hi <- to_rational u; Some (lo, hi)
  end.

Definition through (f : F.precision -> I.type -> I.type) (r : range) := to_range (f bits (to_interval r)).

Lemma around_sound a : contains (I.convert (around a)) (Xreal (Q2R a)).
Proof.
  replace (Xreal (Q2R a)) with (Xdiv (Xreal (IZR (Qnum a))) (Xreal (IZR (Zpos (Qden a))))).
  - apply I.div_correct; apply I.fromZ_correct.
  - simpl. unfold Xdiv'. destruct (is_zero_spec (IZR (Zpos (Qden a)))) as [zero|]; [now apply eq_IZR in zero | easy].
Qed.

Lemma to_interval_sound x r : inside x r -> contains (I.convert (to_interval r)) (Xreal x).
Proof. apply contains_connected; apply I.join_correct; [left | right]; apply around_sound. Qed.

Lemma to_rational_sound x a : to_rational x = Some a -> F.toX x = Xreal (Q2R a).
Proof.
  unfold to_rational, F.toX. destruct (F.toF x) as [| |negative m e]; intros [= <-]; simpl; f_equal.
  - now to_reals.
  - destruct e; to_reals; reflexivity.
Qed.

Lemma to_range_sound i r y : to_range i = Some r -> contains (I.convert i) y -> exists x, y = Xreal x /\ inside x r.
Proof.
  destruct i as [|l u]; [discriminate|]. simpl.
  destruct (to_rational l) eqn:L, (to_rational u) eqn:U; intros [= <-].
  change I.F.toX with F.toX. rewrite (to_rational_sound _ _ L), (to_rational_sound _ _ U).
  destruct y; [easy | eauto].
Qed.

Lemma through_sound f g x r s : I.extension g (f bits) -> inside x r -> through f r = Some s ->
  exists y, g (Xreal x) = Xreal y /\ inside y s.
Proof. intros extends H E. eapply to_range_sound; [exact E | now apply extends, to_interval_sound]. Qed.

Definition sin_range := through I.sin.
Definition cos_range := through I.cos.
Definition atan_range := through I.atan.
Definition log_range := through I.ln.
Definition sqrt_range := through I.sqrt.
Definition pi_range (_ : unit) := to_range (I.pi bits).

(** Far from zero, the exact rational of an exponential would be too long. *)
Definition exp_range (r : range) : option range :=
  if Qle_bool 1000 (snd r) then None
  else if Qle_bool (-1000) (fst r) then through I.exp r
  else do s <- through I.exp (exactly (greatest (-1000) (snd r))); Some (0%Q, snd s).

Lemma sin_range_sound x r s : inside x r -> sin_range r = Some s -> inside (sin x) s.
Proof. intros H E. now destruct (through_sound _ _ _ _ _ (I.sin_correct _) H E) as (y & [= <-] & ?). Qed.

Lemma cos_range_sound x r s : inside x r -> cos_range r = Some s -> inside (cos x) s.
Proof. intros H E. now destruct (through_sound _ _ _ _ _ (I.cos_correct _) H E) as (y & [= <-] & ?). Qed.

Lemma atan_range_sound x r s : inside x r -> atan_range r = Some s -> inside (atan x) s.
Proof. intros H E. now destruct (through_sound _ _ _ _ _ (I.atan_correct _) H E) as (y & [= <-] & ?). Qed.

Lemma sqrt_range_sound x r s : inside x r -> sqrt_range r = Some s -> inside (sqrt x) s.
Proof. intros H E. now destruct (through_sound _ _ _ _ _ (I.sqrt_correct _) H E) as (y & [= <-] & ?). Qed.

Lemma log_range_sound x r s : inside x r -> log_range r = Some s -> 0 < x /\ inside (ln x) s.
Proof.
  intros H E. destruct (through_sound _ _ _ _ _ (I.ln_correct _) H E) as (y & same & ?).
  simpl in same. unfold Xln' in same. destruct (is_positive_spec x); [|discriminate]. now injection same as <-.
Qed.

Lemma pi_range_sound s : pi_range tt = Some s -> inside PI s.
Proof. intro E. now destruct (to_range_sound _ _ _ E (I.pi_correct _)) as (y & [= <-] & ?). Qed.

Lemma exp_range_sound x r s : inside x r -> exp_range r = Some s -> inside (exp x) s.
Proof.
  unfold exp_range. intros H E. destruct (Qle_bool 1000 _); [discriminate|]. destruct (Qle_bool _ _).
  - now destruct (through_sound _ _ _ _ _ (I.exp_correct _) H E) as (y & [= <-] & ?).
  - destruct (through _ _) as [top|] eqn:T; [|discriminate]. injection E as <-.
    destruct (through_sound _ _ _ _ _ (I.exp_correct _) (exactly_sound _) T) as (y & [= <-] & _ & above).
    ends. split; [left; apply exp_pos|]. eapply Rle_trans; [|exact above].
    apply Raux.exp_le. by_cases; lra.
Qed.

Global Opaque sin_range cos_range atan_range log_range sqrt_range exp_range pi_range.
