(** * What the theorems mean

    An auditor reads this file, [Kernel.v], [Ito.v] for systems, and the statements in [Theorems.v]. Coq checks
    the rest.

    Here each node is one real number. [Kernel.v] says which of these nodes make up each of the kernel's primitives. *)

From Coq Require Export List QArith Qreals Reals.
Export ListNotations.
Open Scope R_scope.

(** ** Graphs *)

(** The inputs are the first variables, and each node is the next one. *)
Definition variable := nat.
Definition valuation := variable -> R.

Inductive function :=
| Relu | Abs | Power (exponent : nat) | Reciprocal | Sqrt | Exp | Log | Sin | Cos | Atan | Sinh | Cosh | Tanh | Sigmoid
| SineTail.  (* it serves only in proofs *)

Definition value (f : function) (x : R) : R :=
  match f with
  | Relu => Rmax 0 x
  | Abs => Rabs x
  | Power n => x ^ n
  | Reciprocal => / x
  | Sqrt => sqrt x
  | Exp => exp x
  | Log => ln x
  | Sin => sin x
  | Cos => cos x
  | Atan => atan x
  | Sinh => sinh x
  | Cosh => cosh x
  | Tanh => tanh x
  | Sigmoid => / (1 + exp (- x))
  | SineTail => if Req_EM_T x 0 then 1 else 6 * (x - sin x) / x ^ 3
  end.

Definition in_domain (f : function) (x : R) : Prop :=
  match f with Reciprocal => x <> 0 | Sqrt => 0 <= x | Log => 0 < x | _ => True end.

Definition weights := list (variable * Q).

Record noise := { terms : weights; offset : Q; relative : Q; absolute : Q; limit : Q }.

Inductive node :=
| Affine (row : weights) (bias : Q)
| Product (a b : variable)
| Maximum (a b : variable)
| Apply (f : function) (a : variable)
| Pi
| Noise (n : noise).

Fixpoint weighted (row : weights) (v : valuation) : R :=
  match row with [] => 0 | (a, w) :: rest => Q2R w * v a + weighted rest v end.

Fixpoint magnitudes (row : weights) (v : valuation) : R :=
  match row with [] => 0 | (a, w) :: rest => Rabs (Q2R w * v a) + magnitudes rest v end.

(** A rounding error is any real no larger than [noise_size]. *)
Definition noise_scale (n : noise) (v : valuation) : R := magnitudes (terms n) v + Rabs (Q2R (offset n)).
Definition noise_size (n : noise) (v : valuation) : R :=
  Rabs (Q2R (relative n)) * noise_scale n v + Rabs (Q2R (absolute n)).

(** The node may have the value [y]. Outside a function's domain it may have any, so nothing follows from 1/0. *)
Definition may_be (v : valuation) (n : node) (y : R) : Prop :=
  match n with
  | Affine row bias => y = weighted row v + Q2R bias
  | Product a b => y = v a * v b
  | Maximum a b => y = Rmax (v a) (v b)
  | Apply f a => in_domain f (v a) -> y = value f (v a)
  | Pi => y = PI
  | Noise n => Rabs y <= noise_size n v
  end.

(** [v] is an execution of the nodes, of which the first is the variable [k]. *)
Fixpoint execution (v : valuation) (k : variable) (nodes : list node) : Prop :=
  match nodes with [] => True | n :: rest => may_be v n (v k) /\ execution v (S k) rest end.

(** One execution from the point [v]: the one with no rounding error. *)
Definition node_value (v : valuation) (n : node) : R :=
  match n with
  | Affine row bias => weighted row v + Q2R bias
  | Product a b => v a * v b
  | Maximum a b => Rmax (v a) (v b)
  | Apply f a => value f (v a)
  | Pi => PI
  | Noise _ => 0
  end.

Fixpoint computed (v : valuation) (k : variable) (nodes : list node) : valuation :=
  match nodes with
  | [] => v
  | n :: rest => computed (fun j => if (j =? k)%nat then node_value v n else v j) (S k) rest
  end.

Definition no_overflow (v : valuation) (n : node) : Prop :=
  match n with Noise n => noise_scale n v + noise_size n v <= Q2R (limit n) | _ => True end.

(** ** Obligations *)

Definition box := list (Q * Q).

Fixpoint in_box (v : valuation) (k : variable) (b : box) : Prop :=
  match b with [] => True | (lo, hi) :: rest => Q2R lo <= v k <= Q2R hi /\ in_box v (S k) rest end.

Record term := { left_side : variable; strict : bool }.
Definition alternative := list term.

Definition met (v : valuation) (t : term) : Prop := if strict t then v (left_side t) < 0 else v (left_side t) <= 0.

Record obligation := {
  inputs : nat;
  nodes : list node;
  equations : list variable;  (* assumed to be zero: they say that a drift solves E·a = f *)
  boxes : list box;
  alternatives : list alternative
}.

(** ** Shapes *)

Definition operands (n : node) : list variable :=
  match n with
  | Affine row _ => map fst row
  | Product a b | Maximum a b => [a; b]
  | Apply _ a => [a]
  | Pi => []
  | Noise n => map fst (terms n)
  end.

Definition all_below (k : nat) (variables : list variable) : bool := forallb (fun a => a <? k)%nat variables.

Fixpoint operands_first (k : variable) (nodes : list node) : bool :=
  match nodes with [] => true | n :: rest => all_below k (operands n) && operands_first (S k) rest end.

(** Operands come first, a box has a side for each input, and every variable that is named exists. *)
Definition well_shaped (o : obligation) : bool :=
  let count := (inputs o + length (nodes o))%nat in
  operands_first (inputs o) (nodes o)
  && forallb (fun b => length b =? inputs o)%nat (boxes o)
  && forallb (fun a => all_below count (map left_side a)) (alternatives o)
  && all_below count (equations o).

(** ** What is proved *)

Definition runs_in (o : obligation) (b : box) (v : valuation) : Prop :=
  in_box v 0%nat b /\ execution v (inputs o) (nodes o) /\ Forall (fun h => v h = 0) (equations o).

Definition is_bad (o : obligation) (v : valuation) : Prop :=
  Exists (Forall (met v)) (alternatives o) \/ ~ Forall (no_overflow v) (nodes o).

(** No execution from any real point of a box meets an alternative, or overflows. *)
Definition holds (o : obligation) : Prop :=
  well_shaped o = true /\ forall b v, In b (boxes o) -> runs_in o b v -> ~ is_bad o v.

(** Each bad execution from the box [b] starts in one of the boxes [open]. Volumes rest on this. *)
Definition holds_outside (o : obligation) (b : box) (open : list box) : Prop :=
  forall v, runs_in o b v -> is_bad o v -> Exists (in_box v 0%nat) open.
