(** * The slope of a function's chord: f(a) − f(b) = chord·(a − b)

    Sectors, pairs of neurons and monotonicity all rest on this one number, and on its range. *)

From Coquelicot Require Import Coquelicot.
From Outward Require Import Ranges Functions.

(** Where a = b any slope would serve, and this one keeps the range narrow. *)
Definition tangent (f : function) (x : R) : R :=
  match f with Relu => if Rle_dec 0 x then 1 else 0 | Abs => if Rle_dec 0 x then 1 else -1 | _ => first f x end.

Definition chord (f : function) (a b : R) : R :=
  if Req_EM_T a b then tangent f a else (value f a - value f b) / (a - b).

Lemma chord_rises f a b : value f a - value f b = chord f a b * (a - b).
Proof. unfold chord. destruct (Req_EM_T a b) as [->|]; field; lra. Qed.

Lemma chord_unique f a b m : a <> b -> value f a - value f b = m * (a - b) -> chord f a b = m.
Proof. intros ? rise. rewrite chord_rises in rise. apply Rmult_eq_reg_r in rise; lra. Qed.

(** ** Every chord within a range *)

(** For max(left·x, x). *)
Definition kinked_slopes (left : Q) (r : range) : range :=
  if Qle_bool 0 (fst r) then exactly 1 else if Qle_bool 0 (snd r) then (left, 1%Q) else exactly left.

Definition slopes (f : function) (r : range) : option range :=
  match f with Relu => Some (kinked_slopes 0 r) | Abs => Some (kinked_slopes (-1) r) | _ => first_range f r end.

Lemma kinked_slopes_sound f left a b r : Q2R left <= 1 ->
  (forall x, value f x = if Rle_dec 0 x then x else Q2R left * x) ->
  (forall x, tangent f x = if Rle_dec 0 x then 1 else Q2R left) ->
  inside a r -> inside b r -> inside (chord f a b) (kinked_slopes left r).
Proof.
  intros order values tangents A B.
  assert (known : Q2R left <= chord f a b <= 1 /\ (0 <= a -> 0 <= b -> chord f a b = 1)
                  /\ (a < 0 -> b < 0 -> chord f a b = Q2R left)).
  { destruct (Req_EM_T a b) as [<-|apart].
    - unfold chord. destruct (Req_EM_T a a); [|easy]. rewrite tangents. destruct (Rle_dec 0 a); lra.
    - generalize (chord_rises f a b). rewrite !values. generalize (chord f a b). intros m rise.
      assert (a < b \/ b < a) as [|] by lra; destruct (Rle_dec 0 a), (Rle_dec 0 b); repeat split; intros; nra. }
  unfold kinked_slopes. destruct (Qle_boolP 0 (fst r)), (Qle_boolP 0 (snd r)); ends; lra.
Qed.

Lemma smooth_slopes_sound f a b r s : (forall x, tangent f x = first f x) ->
  inside a r -> inside b r -> first_range f r = Some s -> inside (chord f a b) s.
Proof.
  intros tangents A B E. assert (range := fun t H => first_range_sound f t r s H E).
  assert (mean : forall p q, inside p r -> inside q r -> p <= q ->
                 exists m, inside m s /\ value f q - value f p = m * (q - p)).
  { intros p q ? ? order. destruct (mean_value (value f) (first f) p q order) as (t & ? & ?).
    - intros t ?. apply first_is_derivative, range. ends. lra.
    - exists (first f t). split; [apply range; ends; lra | easy]. }
  destruct (Rtotal_order a b) as [|[<-|]].
  - destruct (mean a b) as (m & ? & ?); try easy; [lra|]. rewrite (chord_unique f a b m); easy || lra.
  - unfold chord. destruct (Req_EM_T a a); [|easy]. rewrite tangents. now apply range.
  - destruct (mean b a) as (m & ? & ?); try easy; [lra|]. rewrite (chord_unique f a b m); easy || lra.
Qed.

Lemma slopes_sound f a b r s : inside a r -> inside b r -> slopes f r = Some s -> inside (chord f a b) s.
Proof.
  intros A B. destruct f; cbn [slopes]; try (now apply smooth_slopes_sound); intros [= <-];
    apply kinked_slopes_sound; try easy; intros; simpl; to_reals; by_cases; lra.
Qed.

Definition slopes_between (f : function) (r t : range) : option range := slopes f (hull r t).

Lemma slopes_between_sound f a b r t s :
  inside a r -> inside b t -> slopes_between f r t = Some s -> inside (chord f a b) s.
Proof. intros A B. apply slopes_sound; eapply hull_sound; eauto; lra. Qed.

(** ** Chords between two ranges that lie apart

    Let p be the end of a's range that is nearer to b. The chord is a mean of those from b to p and from p to a, and the
    second has little weight if a's range is short. *)

Definition slopes_apart (f : function) (r t : range) : option range :=
  let p := exactly (if Qle_bool (fst t) (fst r) then fst r else snd r) in
  do weight <- quotient (difference r p) (difference r t);
  do at_p <- function_range f p;
  do at_b <- function_range f t;
  do long <- quotient (difference at_p at_b) (difference p t);
  do short <- slopes f r;
  Some (sum long (product (difference short long) weight)).

Lemma slopes_apart_sound f a b r t s :
  inside a r -> inside b t -> slopes_apart f r t = Some s -> inside (chord f a b) s.
Proof.
  unfold slopes_apart. intros A B. set (p := if Qle_bool _ _ then _ else _). pose proof (exactly_sound p) as P.
  assert (within : inside (Q2R p) r) by (unfold p; destruct (Qle_bool _ _); ends; lra). clearbody p.
  destruct (quotient _ (difference r t)) as [weight|] eqn:W; [|discriminate].
  destruct (function_range f (exactly p)) as [at_p|] eqn:at_P; [|discriminate].
  destruct (function_range f t) as [at_b|] eqn:at_B; [|discriminate].
  destruct (quotient (difference at_p at_b) _) as [long|] eqn:L; [|discriminate].
  destruct (slopes f r) as [short|] eqn:S; intros [= <-].
  apply (function_range_sound _ _ _ _ P) in at_P as [_ at_P].
  apply (function_range_sound _ _ _ _ B) in at_B as [_ at_B].
  apply (quotient_sound _ _ _ _ _ (difference_sound _ _ _ _ A P) (difference_sound _ _ _ _ A B)) in W as [? W].
  apply (quotient_sound _ _ _ _ _ (difference_sound _ _ _ _ at_P at_B) (difference_sound _ _ _ _ P B)) in L as [? L].
  apply (slopes_sound _ _ _ _ _ A within) in S.
  pose proof (sum_sound _ _ _ _ L (product_sound _ _ _ _ (difference_sound _ _ _ _ S L) W)) as mean.
  erewrite (chord_unique f a b); [exact mean | lra |].
  replace (value f a) with (value f (Q2R p) + chord f a (Q2R p) * (a - Q2R p)) by (rewrite <- chord_rises; ring).
  now field.
Qed.
