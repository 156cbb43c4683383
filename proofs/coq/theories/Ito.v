(** * What the generator of a stochastic system is

    The system is dx = f(x) dt + Σₖ gₖ(x) dBₖ. Its generator takes a function W to

        LW = ∇W·f + ½ Σₖ gₖᵀ(Hess W)gₖ.

    ∇W·u and uᵀ(Hess W)u are the first and second derivatives of t ↦ W(x + t·u) at 0, and that is the definition here.
    The derivatives are Coquelicot's. Itô's formula, which gives LW its use, is not part of this development. *)

From Coquelicot Require Import Coquelicot.
From Outward Require Import Spec.

(** Each field names variables of an obligation's graph. The states are its first inputs. *)
Record system := {
  candidate : variable;  (* W *)
  made_from : list variable;  (* the nodes that W is computed from, in order *)
  drift : list variable;  (* f *)
  diffusion : list (list variable);  (* each gₖ *)
  generator_node : variable;  (* what the obligation's terms take for LW *)
  variance_node : option variable  (* and for Σₖ (∇W·gₖ)², if they use it *)
}.

Section At_a_point.
Variables (o : obligation) (s : system) (x : valuation).

Definition graph_at (y : valuation) : valuation := computed y (inputs o) (nodes o).

(** t ↦ W(x + t·u), where u is the vector field's value at x. Inputs after the states do not move. *)
Definition along (field : list variable) (t : R) : R :=
  graph_at (fun i => x i + t * nth i (map (graph_at x) field) 0) (candidate s).

Definition twice_differentiable (F : R -> R) : Prop := locally 0 (ex_derive F) /\ ex_derive (Derive F) 0.

Definition sum_over {A} (l : list A) (term : A -> R) : R := fold_right (fun a rest => term a + rest) 0 l.

Definition generator : R :=
  Derive (along (drift s)) 0 + / 2 * sum_over (diffusion s) (fun g => Derive (Derive (along g)) 0).

Definition variance : R := sum_over (diffusion s) (fun g => Derive (along g) 0 ^ 2).

(** W divides by no zero at x, and takes logarithms and roots of positive numbers only. The claim's obligations of
    definedness say that. It is true everywhere for polynomials in sin, cos, exp, tanh and the sigmoid. *)
Definition regular : Prop :=
  forall i f a, In (inputs o + i)%nat (made_from s) -> nth_error (nodes o) i = Some (Apply f a) ->
  match f with Reciprocal => graph_at x a <> 0 | Sqrt | Log => 0 < graph_at x a | _ => True end.

Definition has_true_generator : Prop :=
  List.Forall (fun field => twice_differentiable (along field)) (drift s :: diffusion s)
  /\ graph_at x (generator_node s) = generator
  /\ forall k, variance_node s = Some k -> graph_at x k = variance.

End At_a_point.
