(** * Sums of squares, in the rationals

    A [form] says that a variable is Σ qᵢⱼ·zᵢ·zⱼ, where each q is a variable too. That identity is verified once. On a
    cell, the bounds of the q give a quadratic in the z that lies below it, and completing squares bounds that. *)

From Outward Require Import Ranges Functions Polynomials.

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
| AbsSquared (a : expression) (y : variable)
| ReluSquared (a : expression) (y : variable)
| ReluMirror (a : expression) (y z : variable)
| MaximumByRelu (y a b relu : variable)
| AtPoint (f : function) (y : variable) (x exact : Q)
| Unfolded (y : variable) (a : expression).

(** What a law asks of the graph. *)
Inductive premise :=
| Applies (y : variable) (f : function) (a : expression)
| IsMaximum (y a b : variable)
| Evaluates (y : variable) (f : function) (x exact : Q)  (* y = f(x), whose enclosure is one point *)
| Expands (y : variable) (a : expression).

Declare Scope formula.
Delimit Scope formula with formula.
Infix "+" := Add : formula.
Infix "-" := Sub : formula.
Infix "*" := Mul : formula.
Local Coercion Var : variable >-> expression.

(** The law's premises, and two formulas that are then equal. *)
Definition statement (l : law) : list premise * expression * expression :=
  let half := Num (/ 2) in
  let sine (a : expression) (tail : variable) := (a - Num (/ 6) * (tail * Pow a 3))%formula in
  let waves a b sa ca sb cb := [Applies sa Sin a; Applies ca Cos a; Applies sb Sin b; Applies cb Cos b] in
  let turned f g h (a b : expression) y z m p :=
    [Applies y f a; Applies z g b; Applies m h (a - b)%formula; Applies p h (a + b)%formula] in
  match l with
  | Same f a y z => ([Applies y f a; Applies z f a], Var y, Var z)
  | AtZero f y =>
      ([Applies y f (Num 0)], Var y,
       match f with Sin | Atan | Sinh | Tanh => Num 0 | Cos | Cosh | Exp => Num 1 | _ => Var y end)
  | SinMirror a y z => ([Applies y Sin a; Applies z Sin (Num 0 - a)], Var y, Num 0 - z)
  | CosMirror a y z => ([Applies y Cos a; Applies z Cos (Num 0 - a)], Var y, Var z)
  | SinSum a b y sa ca sb cb => (Applies y Sin (a + b) :: waves a b sa ca sb cb, Var y, sa * cb + ca * sb)
  | CosSum a b y sa ca sb cb => (Applies y Cos (a + b) :: waves a b sa ca sb cb, Var y, ca * cb - sa * sb)
  | CosCos a b y z m p => (turned Cos Cos Cos a b y z m p, y * z, half * (m + p))
  | SinSin a b y z m p => (turned Sin Sin Cos a b y z m p, y * z, half * (m - p))
  | SinCos a b y z m p => (turned Sin Cos Sin a b y z m p, y * z, half * (m + p))
  | SinAsCubic a y t => ([Applies y Sin a; Applies t SineTail a], Var y, sine a t)
  | CosAsCurve a y t =>
      ([Applies y Cos a; Applies t SineTail (half * a)], Var y, Num 1 - Num 2 * Pow (sine (half * a) t) 2)
  | AbsSquared a y => ([Applies y Abs a], Pow y 2, Pow a 2)
  | ReluSquared a y => ([Applies y Relu a], y * y, y * a)
  | ReluMirror a y z => ([Applies y Relu a; Applies z Relu (Num 0 - a)], y - z, a)
  | MaximumByRelu y a b relu => ([IsMaximum y a b; Applies relu Relu (a - b)], Var y, b + relu)
  | AtPoint f y x exact => ([Evaluates y f x exact], Var y, Num exact)
  | Unfolded y a => ([Expands y a], Var y, a)
  end%formula.

Definition is_total (f : function) : bool := match f with Reciprocal | Sqrt | Log => false | _ => true end.

Definition expands (graph : variable -> option node) (k : variable) (e : expression) : bool :=
  always_zero graph (expanded (Sub k e)).

Definition applies (graph : variable -> option node) (y : variable) (f : function) (e : expression) : bool :=
  match graph y with Some (Apply g a) => if same_function f g then expands graph a e else false | _ => false end.

Definition is_met_by (graph : variable -> option node) (pr : premise) : bool :=
  match pr with
  | Applies y f a => is_total f && applies graph y f a
  | IsMaximum y a b => match graph y with Some (Maximum i j) => (i =? a)%nat && (j =? b)%nat | _ => false end
  | Evaluates y f x exact =>
      match function_range f (exactly x) with
      | Some (l, h) => Qeq_bool l exact && Qeq_bool h exact && applies graph y f (Num x)
      | None => false
      end
  | Expands y a => expands graph y a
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
  forallb (fun u => forallb (is_met_by graph) (fst (fst (statement (snd u))))) (uses f)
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

(** ** A faster way, whose numbers stay short

    The search gives a Cholesky factor in floating point. Subtracting its squares leaves little off the diagonal, and
    that is charged to the diagonal. *)

Definition less_squares (p : polynomial) (roots : list polynomial) : polynomial :=
  fold_right (fun root rest => plus (multiply (scale (-1) root) root) rest) p roots.

Section Diagonal.
Variable balance : member -> member -> Q.

Definition under_term (i j : member) (a : Q) : polynomial :=
  expanded (under_entry i j (if same_member i j then exactly a else (- size a, size a)%Q) (balance i j)).

Fixpoint under_row (k : variable) (row : polynomial) : option polynomial :=
  match row with
  | Constant a => Some (under_term (Some k) None a)
  | Horner j (Constant a) rest => do d <- under_row k rest; Some (plus (under_term (Some k) (Some j) a) d)
  | _ => None
  end.

Fixpoint diagonal (p : polynomial) : option polynomial :=
  match p with
  | Constant _ => Some p
  | Horner k row rest => do d <- under_row k row; do e <- diagonal rest; Some (plus d e)
  end.

End Diagonal.

Inductive method := GiveUp | Exactly | ByRoots (roots : list polynomial) (balance : member -> member -> Q).

(** The search looks at the quadratic before it chooses the method. *)
Definition least_value (known : variable -> option range) (balance : member -> member -> Q)
    (choose : polynomial -> method) (f : form) : option Q :=
  do p <- under_form known balance (entries f);
  do simpler <- match choose p with
                | GiveUp => None
                | Exactly => Some p
                | ByRoots roots balance => diagonal balance (less_squares p roots)
                end;
  minimum (2 * length (entries f)) simpler.

(** ** Soundness *)

Section Soundness.
Variable v : valuation.

Definition is_true_premise (pr : premise) :=
  match pr with
  | Applies y f a => v y = value f (meaning v a)
  | IsMaximum y a b => v y = Rmax (v a) (v b)
  | Evaluates y _ _ exact => v y = Q2R exact
  | Expands y a => v y = meaning v a
  end.

Lemma sine_as_cubic x : sin x = x - / 6 * (value SineTail x * x ^ 3).
Proof. cbn [value]. destruct (Req_EM_T x 0) as [->|]; [rewrite sin_0; ring | now field]. Qed.

Lemma law_sound l : let '(calls, left_side, right_side) := statement l in
  Forall is_true_premise calls -> meaning v left_side = meaning v right_side.
Proof.
  assert (minus : forall a b, a + -1 * b = a - b) by (intros; ring).
  destruct l; cbn [statement]; rewrite ?Forall_cons_iff; cbn [is_true_premise meaning Sub]; to_reals; rewrite ?minus;
    intro calls; repeat match goal with H : _ /\ _ |- _ => destruct H as [?is H] end.
  2: destruct f; try easy; rewrite is; simpl; to_reals; unfold tanh, sinh, cosh;
       rewrite ?sin_0, ?cos_0, ?atan_0, ?Ropp_0, ?exp_0; lra.
  all: repeat match goal with H : v _ = _ |- _ => rewrite H; clear H end.
  9: apply sine_as_cubic.
  9: { generalize (meaning v a). intro x. change (value Cos x) with (cos x).
       replace x with (2 * (/ 2 * x)) at 1 by field.
       rewrite cos_2a_sin, sine_as_cubic. field. }
  9: apply pow2_abs.
  9-11: cbn [value]; by_cases; nra.
  all: cbn [value]; rewrite ?Rminus_0_l, ?sin_neg, ?cos_neg, ?sin_minus, ?cos_minus, ?sin_plus, ?cos_plus; field.
Qed.

Lemma expands_sound graph k e : obeys v graph -> expands graph k e = true -> v k = meaning v e.
Proof. intros G same%(always_zero_sound v _ _ G). rewrite at_expanded in same. simpl in same. to_reals. lra. Qed.

Lemma applies_sound graph y f e : obeys v graph -> applies graph y f e = true ->
  in_domain f (meaning v e) -> v y = value f (meaning v e).
Proof.
  intro G. unfold applies. destruct (graph y) as [[| | |g a| |]|] eqn:N. 1-3,5-7: discriminate.
  destruct (same_function f g) as [<-|]; [|discriminate]. intros <-%(expands_sound _ _ _ G). exact (G _ _ N).
Qed.

Lemma is_met_by_sound graph pr : obeys v graph -> is_met_by graph pr = true -> is_true_premise pr.
Proof.
  intro G. destruct pr as [y f a|y a b|y f x exact|y a]; cbn [is_met_by is_true_premise].
  - intros [total own]%andb_prop. apply (applies_sound _ _ _ _ G own). clear own. now destruct f.
  - destruct (graph y) as [[| |i j| | |]|] eqn:N; try discriminate.
    intros [<-%Nat.eqb_eq <-%Nat.eqb_eq]%andb_prop. exact (G _ _ N).
  - destruct (function_range f _) as [[l h]|] eqn:F; [|discriminate].
    apply (function_range_sound _ _ _ _ (exactly_sound x)) in F as [domain ?].
    intros [[?%Qeq_bool_real ?%Qeq_bool_real]%andb_prop own]%andb_prop.
    rewrite (applies_sound _ _ _ _ G own domain). clear own. cbn [meaning]. ends. lra.
  - apply expands_sound, G.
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
  apply Forall_forall. intros. eapply is_met_by_sound, forallb_forall; eauto.
Qed.

Lemma under_entry_sound i j q r t :
  inside q r -> meaning v (under_entry i j r t) <= q * (meaning v (member_formula i) * meaning v (member_formula j)).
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
    assert (0 <= (q - Q2R (fst r)) * (a * (y * y) + / a * (z * z) + 2 * 1 * y * z))
      by (apply Rmult_le_pos, square; lra).
    assert (0 <= (Q2R (snd r) - q) * (a * (y * y) + / a * (z * z) + 2 * -1 * y * z))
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

Lemma less_squares_sound p roots : at_ v (less_squares p roots) <= at_ v p.
Proof. induction roots; simpl; [lra|]. autorewrite with polynomial. to_reals. nra. Qed.

Lemma under_term_sound balance i j a :
  at_ v (under_term balance i j a) <= Q2R a * (meaning v (member_formula i) * meaning v (member_formula j)).
Proof.
  unfold under_term. rewrite at_expanded. apply under_entry_sound. destruct (same_member i j); ends; by_cases; lra.
Qed.

Lemma under_row_sound balance k row : forall d, under_row balance k row = Some d -> at_ v d <= v k * at_ v row.
Proof.
  induction row as [a|j [a|] _ rest IH]; cbn [under_row at_]; intros d E; succeeded E; try discriminate.
  - pose proof (under_term_sound balance (Some k) None a) as bound. cbn [meaning member_formula] in bound. to_reals.
    lra.
  - pose proof (under_term_sound balance (Some k) (Some j) a) as bound. cbn [meaning member_formula] in bound.
    specialize (IH _ eq_refl). rewrite at_plus. lra.
Qed.

Lemma diagonal_sound balance p : forall d, diagonal balance p = Some d -> at_ v d <= at_ v p.
Proof.
  induction p as [|k row _ rest IH]; cbn [diagonal]; intros d E; succeeded E; [lra|].
  rewrite at_plus. apply Rplus_le_compat; eauto using under_row_sound.
Qed.

Lemma under_form_sound known balance entries : (forall k r, known k = Some r -> inside (v k) r) ->
  forall p, under_form known balance entries = Some p -> at_ v p <= meaning v (total entry_formula entries).
Proof.
  intro sound.
  induction entries as [|[[i j] q] rest IH]; cbn [under_form]; intros p P; [injection P as <-; simpl; lra|].
  destruct (known q) eqn:K, (under_form known balance rest); try discriminate. injection P as <-.
  autorewrite with polynomial. apply Rplus_le_compat; [apply under_entry_sound|]; auto.
Qed.

Lemma least_value_sound known balance choose f least : (forall k r, known k = Some r -> inside (v k) r) ->
  is_true_form f -> least_value known balance choose f = Some least -> Q2R least <= v (subject f).
Proof.
  unfold least_value. intros sound ->. destruct (under_form _ _ _) as [p|] eqn:P; [|discriminate].
  apply (under_form_sound _ _ _ sound) in P.
  destruct (choose p) as [| |roots scales]; [discriminate | intros ?%minimum_sound; lra|].
  destruct (diagonal _ _) eqn:D; [|discriminate]. intros ?%minimum_sound. apply diagonal_sound in D.
  pose proof (less_squares_sound p roots). lra.
Qed.

End Soundness.
