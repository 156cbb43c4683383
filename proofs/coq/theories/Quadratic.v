(** * Sums of squares, in the rationals

    A [form] says that a variable is Σ qᵢⱼ·zᵢ·zⱼ, where each q is a variable too. That identity is verified once. On a
    cell, the bounds of the q give a quadratic in the z that lies below it, and completing squares bounds that. *)

From Outward Require Import Ranges Polynomials.

(** ** Identities among the values of functions *)

(** The variables are nodes that apply a function to the arguments [a] and [b]. *)
Inductive law :=
| Same (f : function) (a : expression) (y z : variable)
| AtZero (f : function) (y : variable)
| SinMirror (a : expression) (y z : variable)
| CosMirror (a : expression) (y z : variable)
| SinSum (a b : expression) (y sin_a cos_a sin_b cos_b : variable)
| CosSum (a b : expression) (y sin_a cos_a sin_b cos_b : variable)
| CosCos (a b : expression) (y z minus plus : variable)
| SinSin (a b : expression) (y z minus plus : variable)
| SinCos (a b : expression) (y z minus plus : variable)
| SinAsCubic (a : expression) (y tail : variable)
| CosAsCurve (a : expression) (y half_tail : variable)
| AbsSquared (a : expression) (y : variable).

Definition call := (variable * function * expression)%type.

Declare Scope formula.
Delimit Scope formula with formula.
Infix "+" := Add : formula.
Infix "-" := Sub : formula.
Infix "*" := Mul : formula.
Local Coercion Var : variable >-> expression.

(** Which function and argument each variable must have, and two formulas that are then equal. *)
Definition statement (l : law) : list call * expression * expression :=
  let half := Num (/ 2) in
  let sine (a : expression) (tail : variable) := (a - Num (/ 6) * (tail * Pow a 3))%formula in
  let waves a b sa ca sb cb := [(sa, Sin, a); (ca, Cos, a); (sb, Sin, b); (cb, Cos, b)] in
  match l with
  | Same f a y z => ([(y, f, a); (z, f, a)], Var y, Var z)
  | AtZero f y => ([(y, f, Num 0)], Var y, match f with Sin | Tanh => Num 0 | Cos | Exp => Num 1 | _ => Var y end)
  | SinMirror a y z => ([(y, Sin, a); (z, Sin, Num 0 - a)], Var y, Num 0 - z)
  | CosMirror a y z => ([(y, Cos, a); (z, Cos, Num 0 - a)], Var y, Var z)
  | SinSum a b y sa ca sb cb => ((y, Sin, a + b) :: waves a b sa ca sb cb, Var y, sa * cb + ca * sb)
  | CosSum a b y sa ca sb cb => ((y, Cos, a + b) :: waves a b sa ca sb cb, Var y, ca * cb - sa * sb)
  | CosCos a b y z m p => ([(y, Cos, a); (z, Cos, b); (m, Cos, a - b); (p, Cos, a + b)], y * z, half * (m + p))
  | SinSin a b y z m p => ([(y, Sin, a); (z, Sin, b); (m, Cos, a - b); (p, Cos, a + b)], y * z, half * (m - p))
  | SinCos a b y z m p => ([(y, Sin, a); (z, Cos, b); (m, Sin, a - b); (p, Sin, a + b)], y * z, half * (m + p))
  | SinAsCubic a y t => ([(y, Sin, a); (t, SineTail, a)], Var y, sine a t)
  | CosAsCurve a y t => ([(y, Cos, a); (t, SineTail, half * a)], Var y, Num 1 - Num 2 * Pow (sine (half * a) t) 2)
  | AbsSquared a y => ([(y, Abs, a)], Pow y 2, Pow a 2)
  end%formula.

Definition same_function (f g : function) : {f = g} + {f <> g}.
Proof. decide equality. apply Nat.eq_dec. Defined.

Definition is_total (f : function) : bool := match f with Reciprocal | Sqrt | Log => false | _ => true end.

Definition is_call (graph : variable -> option node) '((y, f, argument) : call) : bool :=
  match graph y with
  | Some (Apply g a) =>
      if same_function f g then is_total f && always_zero graph (expanded (Sub (Var a) argument)) else false
  | _ => false
  end.

(** ** Forms *)

(** A member of the basis is a variable, or else the number 1. *)
Definition member := option variable.
Definition member_formula (z : member) : expression := match z with Some k => Var k | None => Num 1 end.

Record form := {
  subject : variable;
  entries : list (member * member * variable);
  uses : list (expression * law);  (* multiples of the laws' equations, which the identity needs *)
  opaque : variable -> bool  (* variables that it need not expand *)
}.

Definition entry_formula '((i, j, q) : member * member * variable) :=
  Mul (Var q) (Mul (member_formula i) (member_formula j)).
Definition use_formula '((multiplier, l) : expression * law) :=
  let '(_, left_side, right_side) := statement l in Mul multiplier (Sub left_side right_side).
Definition total {A} (formula : A -> expression) (l : list A) := fold_right (fun a => Add (formula a)) (Num 0) l.

Definition is_identity (graph : variable -> option node) (f : form) : bool :=
  forallb (fun u => forallb (is_call graph) (fst (fst (statement (snd u))))) (uses f)
  && always_zero (fun k => if opaque f k then None else graph k)
       (expanded (Sub (Var (subject f)) (Add (total entry_formula (entries f)) (total use_formula (uses f))))).

(** ** A lower bound on a cell *)

Definition same_member (i j : member) : bool :=
  match i, j with Some a, Some b => (a =? b)%nat | None, None => true | _, _ => false end.

(** With q in m ± r, q·y·z ≥ m·y·z − r·(t·y² + z²/t)/2 for any t > 0. The search chooses t. *)
Definition under_entry (i j : member) (r : range) (t : Q) : expression :=
  let (y, z) := (member_formula i, member_formula j) in
  if same_member i j then Mul (Num (fst r)) (Mul y z) else
  let t := if Qle_bool t 0 then 1%Q else t in
  Sub (Mul (Num ((fst r + snd r) / 2)) (Mul y z))
      (Mul (Num ((snd r - fst r) / 4)) (Add (Mul (Num t) (Mul y y)) (Mul (Num (/ t)) (Mul z z)))).

Fixpoint under_form (known : variable -> option range) (balance : member -> member -> Q) entries : option polynomial :=
  match entries with
  | [] => Some (Constant 0)
  | (i, j, q) :: rest =>
      do r <- known q;
      do p <- under_form known balance rest;
      Some (plus (expanded (under_entry i j r (balance i j))) p)
  end.

(** a·x² + b·x + c ≥ c − b²/4a if a > 0. This is Gaussian elimination, and it is exact. *)
Fixpoint minimum (fuel : nat) (p : polynomial) : option Q :=
  match p, fuel with
  | Constant a, _ => Some a
  | Horner k (Horner j (Constant a) b) c, S fuel =>
      if (j =? k)%nat && negb (Qle_bool a 0) then minimum fuel (plus c (multiply (scale (- / (4 * a)) b) b)) else None
  | _, _ => None
  end.

Definition least_value (known : variable -> option range) (balance : member -> member -> Q) (f : form) : option Q :=
  do p <- under_form known balance (entries f); minimum (2 * length (entries f)) p.

(** ** Soundness *)

Section Soundness.
Variable v : valuation.

Definition is_true_call '((y, f, argument) : call) := v y = value f (meaning v argument).

Lemma sine_as_cubic x : sin x = x - / 6 * (value SineTail x * x ^ 3).
Proof. cbn [value]. destruct (Req_EM_T x 0) as [->|]; [rewrite sin_0; ring | now field]. Qed.

Lemma law_sound l : let '(calls, left_side, right_side) := statement l in
  Forall is_true_call calls -> meaning v left_side = meaning v right_side.
Proof.
  assert (minus : forall a b, a + -1 * b = a - b) by (intros; ring).
  destruct l; cbn [statement]; rewrite ?Forall_cons_iff; cbn [is_true_call meaning Sub]; to_reals; rewrite ?minus;
    intro calls; repeat match goal with H : _ /\ _ |- _ => destruct H as [?is H] end.
  2: destruct f; try easy; rewrite is; simpl; to_reals; unfold tanh, sinh, cosh;
       rewrite ?sin_0, ?cos_0, ?Ropp_0, ?exp_0; lra.
  all: repeat match goal with H : v _ = _ |- _ => rewrite H; clear H end.
  9: apply sine_as_cubic.
  9: { generalize (meaning v a). intro x. change (value Cos x) with (cos x).
       replace x with (2 * (/ 2 * x)) at 1 by field.
       rewrite cos_2a_sin, sine_as_cubic. field. }
  9: apply pow2_abs.
  all: cbn [value]; rewrite ?Rminus_0_l, ?sin_neg, ?cos_neg, ?sin_minus, ?cos_minus, ?sin_plus, ?cos_plus; field.
Qed.

Lemma is_call_sound graph c : obeys v graph -> is_call graph c = true -> is_true_call c.
Proof.
  destruct c as [[y f] argument]. unfold is_call, is_true_call. intro G.
  destruct (graph y) as [[| | |g a| |]|] eqn:N; try discriminate. destruct (same_function f g) as [<-|]; [|discriminate].
  intros [total same%(always_zero_sound v _ _ G)]%andb_prop. rewrite at_expanded in same. simpl in same. to_reals.
  rewrite (G _ _ N) by now destruct f. f_equal. lra.
Qed.

Definition is_true_form (f : form) := v (subject f) = meaning v (total entry_formula (entries f)).

Lemma is_identity_sound graph f : obeys v graph -> is_identity graph f = true -> is_true_form f.
Proof.
  intros G [laws zero]%andb_prop. apply (always_zero_sound v) in zero.
  2: { intros k n. destruct (opaque f k); [discriminate | apply G]. }
  rewrite at_expanded in zero. cbn [meaning Sub] in zero. to_reals. unfold is_true_form.
  enough (meaning v (total use_formula (uses f)) = 0) by lra. clear zero.
  induction (uses f) as [|[multiplier l] rest IH]; simpl in *; [now to_reals|].
  apply andb_prop in laws as [calls ->%IH]. pose proof (law_sound l) as true_law.
  destruct (statement l) as [[c a] b]. simpl in *. rewrite true_law; [to_reals; ring|].
  apply Forall_forall. intros. eapply is_call_sound, forallb_forall; eauto.
Qed.

Lemma under_entry_sound i j q r t :
  inside (v q) r -> meaning v (under_entry i j r t) <= meaning v (entry_formula (i, j, q)).
Proof.
  intros [low high]. unfold under_entry. destruct (same_member i j) eqn:same.
  - assert (i = j) as <- by (destruct i, j; try easy; f_equal; now apply Nat.eqb_eq).
    simpl. apply Rmult_le_compat_r; [nra | easy].
  - set (u := if Qle_bool t 0 then 1%Q else t).
    assert (positive : 0 < Q2R u) by (unfold u; destruct (Qle_boolP t 0); to_reals; lra).
    cbn [meaning Sub entry_formula]. to_reals. revert positive.
    generalize (Q2R u) as a, (meaning v (member_formula i)) as y, (meaning v (member_formula j)) as z. intros a y z ?.
    assert (square : forall sign, sign * sign = 1 -> 0 <= a * (y * y) + / a * (z * z) + 2 * sign * y * z).
    { intros sign unit.
      replace (_ + _ + _) with (/ a * (a * y + sign * z) ^ 2 + / a * z * z * (1 - sign * sign)) by (field; lra).
      rewrite unit. pose proof (Rinv_0_lt_compat a positive). pose proof (pow2_ge_0 (a * y + sign * z)). nra. }
    assert (0 <= (v q - Q2R (fst r)) * (a * (y * y) + / a * (z * z) + 2 * 1 * y * z))
      by (apply Rmult_le_pos, square; lra).
    assert (0 <= (Q2R (snd r) - v q) * (a * (y * y) + / a * (z * z) + 2 * -1 * y * z))
      by (apply Rmult_le_pos, square; lra).
    lra.
Qed.

Lemma minimum_sound fuel : forall p least, minimum fuel p = Some least -> Q2R least <= at_ v p.
Proof.
  induction fuel as [|fuel IH]; intros [a|k [|j [a|] b] c] least; cbn [minimum]; try discriminate;
    try (intros [= <-]; simpl; lra).
  destruct (Nat.eqb_spec j k) as [->|], (Qle_boolP a 0) as [|positive]; try discriminate. intros E%IH.
  autorewrite with polynomial in E. to_reals. cbn [at_]. eapply Rle_trans; [exact E|].
  apply Rminus_le. replace (_ - _) with (- (Q2R a * (v k + at_ v b / (2 * Q2R a)) ^ 2)) by (field; lra).
  pose proof (pow2_ge_0 (v k + at_ v b / (2 * Q2R a))). nra.
Qed.

Lemma least_value_sound known balance f least : (forall k r, known k = Some r -> inside (v k) r) ->
  is_true_form f -> least_value known balance f = Some least -> Q2R least <= v (subject f).
Proof.
  unfold least_value. intros sound ->. destruct (under_form _ _ _) as [p|] eqn:P; [|discriminate].
  intros E%minimum_sound. eapply Rle_trans; [exact E|]. clear E. revert p P.
  induction (entries f) as [|[[i j] q] rest IH]; cbn [under_form]; intros p P; [injection P as <-; simpl; lra|].
  destruct (known q) eqn:K, (under_form known balance rest); try discriminate. injection P as <-.
  autorewrite with polynomial. apply Rplus_le_compat; auto using under_entry_sound.
Qed.

End Soundness.
