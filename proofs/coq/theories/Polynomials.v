(** * Polynomials with rational coefficients, and a test that an expression in a graph's variables is always zero *)

From Outward Require Import Ranges.

(** [Horner k p q] is xₖ·p + q. The functions keep the latest variable outermost. No lemma needs that order. *)
Inductive polynomial := Constant (a : Q) | Horner (k : variable) (p q : polynomial).

Fixpoint at_ (v : valuation) (p : polynomial) : R :=
  match p with Constant a => Q2R a | Horner k p q => v k * at_ v p + at_ v q end.

Definition is_zero (a : Q) : bool := (Qnum a =? 0)%Z.

Definition horner (k : variable) (p q : polynomial) : polynomial :=
  match p with Constant a => if is_zero a then q else Horner k p q | _ => Horner k p q end.

Fixpoint plus (p : polynomial) : polynomial -> polynomial :=
  fix plus_p q :=
    match p, q with
    | Constant a, Constant b => Constant (Qred (a + b))
    | Constant a, Horner j q1 q0 => if is_zero a then q else Horner j q1 (plus_p q0)
    | Horner i p1 p0, Constant b => if is_zero b then p else Horner i p1 (plus p0 q)
    | Horner i p1 p0, Horner j q1 q0 =>
        if (i =? j)%nat then horner i (plus p1 q1) (plus p0 q0)
        else if (j <? i)%nat then Horner i p1 (plus p0 q)
        else Horner j q1 (plus_p q0)
    end.

Fixpoint scale (a : Q) (p : polynomial) : polynomial :=
  match p with Constant b => Constant (Qred (a * b)) | Horner k p q => horner k (scale a p) (scale a q) end.

Fixpoint times_variable (k : variable) (p : polynomial) : polynomial :=
  match p with
  | Horner j p1 p0 =>
      if (k <? j)%nat then Horner j (times_variable k p1) (times_variable k p0) else Horner k p (Constant 0)
  | Constant _ => horner k p (Constant 0)
  end.

Fixpoint multiply (p q : polynomial) : polynomial :=
  match p with
  | Constant a => if is_zero a then p else if Qeq_bool a 1 then q else scale a q
  | Horner k p1 p0 => plus (times_variable k (multiply p1 q)) (multiply p0 q)
  end.

Fixpoint to_power (p : polynomial) (n : nat) : polynomial :=
  match n with O => Constant 1 | S n => multiply p (to_power p n) end.

Definition single (k : variable) := Horner k (Constant 1) (Constant 0).

Fixpoint expanded (e : expression) : polynomial :=
  match e with
  | Var k => single k
  | Num a => Constant a
  | Add a b => plus (expanded a) (expanded b)
  | Mul a b => multiply (expanded a) (expanded b)
  | Pow a n => to_power (expanded a) n
  end.

Definition formula_of (n : node) : option expression :=
  match n with
  | Affine row bias => Some (fold_right (fun '(k, w) => Add (Mul (Num w) (Var k))) (Num bias) row)
  | Product a b => Some (Mul (Var a) (Var b))
  | Apply (Power n) a => Some (Pow (Var a) n)
  | _ => None
  end.

(** Replaces the latest variable by its formula, again and again. A variable with none must cancel as it is. *)
Fixpoint vanishes (fuel : nat) (graph : variable -> option node) (p : polynomial) : bool :=
  match p, fuel with
  | Constant a, _ => is_zero a
  | Horner k p1 p0, S fuel =>
      match (do n <- graph k; formula_of n) with
      | Some e => vanishes fuel graph (plus (multiply (expanded e) p1) p0)
      | None => vanishes fuel graph p1 && vanishes fuel graph p0
      end
  | _, O => false
  end.

Definition enough_fuel : nat := Z.to_nat (Z.pow_pos 2 40).
Definition always_zero (graph : variable -> option node) (p : polynomial) : bool := vanishes enough_fuel graph p.

Section Values.
Variable v : valuation.

Lemma is_zero_sound a : is_zero a = true -> Q2R a = 0.
Proof. intros H%Z.eqb_eq. unfold Q2R. rewrite H. lra. Qed.

Ltac zero_case a := let Z := fresh in destruct (is_zero a) eqn:Z; [apply is_zero_sound in Z|].

Lemma at_horner k p q : at_ v (horner k p q) = v k * at_ v p + at_ v q.
Proof. destruct p; simpl; [|easy]. zero_case a; simpl; [rewrite H|]; ring. Qed.

Lemma at_plus p : forall q, at_ v (plus p q) = at_ v p + at_ v q.
Proof.
  induction p as [a|i p1 IH1 p0 IH0]; induction q as [b|j q1 _ q0 IHq]; cbn [plus] in *.
  - cbn [at_]. now to_reals.
  - zero_case a; cbn [at_] in *; rewrite ?IHq; lra.
  - zero_case b; cbn [at_]; rewrite ?IH0; cbn [at_]; lra.
  - destruct (Nat.eqb_spec i j) as [->|]; [|destruct (j <? i)%nat];
      rewrite ?at_horner; cbn [at_] in *; rewrite ?IHq, ?IH1, ?IH0; cbn [at_]; ring.
Qed.

Lemma at_scale a p : at_ v (scale a p) = Q2R a * at_ v p.
Proof. induction p; cbn [scale at_]; [now to_reals | rewrite at_horner, IHp1, IHp2; ring]. Qed.

Lemma at_times_variable k p : at_ v (times_variable k p) = v k * at_ v p.
Proof.
  induction p as [|j]; cbn [times_variable]; [rewrite at_horner | destruct (k <? j)%nat];
    cbn [at_]; rewrite ?IHp1, ?IHp2; to_reals; ring.
Qed.

Lemma at_multiply p q : at_ v (multiply p q) = at_ v p * at_ v q.
Proof.
  induction p as [a|]; cbn [multiply at_]; [|rewrite at_plus, at_times_variable, IHp1, IHp2; ring].
  zero_case a; [simpl; rewrite H; ring|]. destruct (Qeq_bool a 1) eqn:one; [|apply at_scale].
  rewrite (Qeq_bool_real _ _ one). to_reals. ring.
Qed.

Lemma at_to_power p n : at_ v (to_power p n) = at_ v p ^ n.
Proof. induction n; simpl; [now to_reals | now rewrite at_multiply, IHn]. Qed.

Lemma at_single k : at_ v (single k) = v k.
Proof. simpl. to_reals. ring. Qed.

Lemma at_expanded e : at_ v (expanded e) = meaning v e.
Proof.
  induction e; cbn [expanded meaning]; rewrite ?at_single, ?at_plus, ?at_multiply, ?at_to_power; try easy; congruence.
Qed.

Lemma formula_of_sound n e y : formula_of n = Some e -> may_be v n y -> y = meaning v e.
Proof.
  destruct n as [row bias| | |[]| |]; intros [= <-]; simpl; auto. intros ->.
  induction row as [|[k w] row IH]; simpl; lra.
Qed.

Definition obeys (graph : variable -> option node) := forall k n, graph k = Some n -> may_be v n (v k).

Lemma vanishes_sound graph fuel : obeys graph -> forall p, vanishes fuel graph p = true -> at_ v p = 0.
Proof.
  intro G. induction fuel as [|fuel IH]; intros [a|k p1 p0]; simpl; try apply is_zero_sound; [discriminate|].
  destruct (do n <- graph k; formula_of n) as [e|] eqn:F.
  - intros <-%IH. destruct (graph k) eqn:N; [|discriminate].
    now rewrite at_plus, at_multiply, at_expanded, (formula_of_sound _ _ _ F (G _ _ N)).
  - intros [->%IH ->%IH]%andb_prop. ring.
Qed.

Lemma always_zero_sound graph p : obeys graph -> always_zero graph p = true -> at_ v p = 0.
Proof. intro G. exact (vanishes_sound graph enough_fuel G p). Qed.

End Values.

Global Opaque always_zero.
Global Hint Rewrite at_plus at_scale at_multiply at_to_power at_single at_expanded : polynomial.
