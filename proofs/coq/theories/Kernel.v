(** * The kernel's own language, in which each node is a vector

    This says what each primitive of docs/kernel.md means, element by element, in the words of [Spec.v]. The elements
    of the input and of each node in turn are the variables. An array is a function of its place, row by row. *)

From Outward Require Import Spec.
Local Open Scope nat_scope.

(** An operand is the run of variables that holds an earlier node. *)
Record operand := { start : variable; extent : nat }.

(** Images are in the order (row, column, channel), and the weights in (group, row, column, channel in, channel out).
    Along an axis, output i reads the image at i·stride + k·dilation − padding with the weight k, and 0 outside it. *)
Record axis := { size_in : nat; size_out : nat; taps : nat; stride : nat; dilation : nat; padding : nat }.
Record convolution := { vertical : axis; horizontal : axis; groups : nat; channels_in : nat; channels_out : nat }.

Inductive linear_map :=
| Dense (fan_in fan_out : nat) (weight : nat -> Q)  (* x ↦ x @ weight, for each block of fan_in elements *)
| Sparse (entries : nat -> weights)  (* for each output, the places that it reads *)
| Convolution (c : convolution) (weight : nat -> Q).

Inductive primitive :=
| Values (values : nat -> Q)
| ValueOfPi
| Gather (x : operand) (indices : nat -> nat)
| Concat (xs : list operand)
| SumOf (xs : list (operand * Q))  (* each with its sign *)
| ProductOf (x y : operand)
| MaximumOf (x y : operand)
| FunctionOf (f : function) (x : operand)
| Mapped (x : operand) (m : linear_map) (bias : nat -> Q)
| NoiseOf (x : operand) (m : linear_map) (offsets absolutes : nat -> Q) (relative limit : Q).

(** ** Linear maps *)

(** Each tap that output [i] has inside the image, with the place that it reads. *)
Definition window (a : axis) (i : nat) : list (nat * nat) :=
  let inside k := let padded := i * stride a + k * dilation a in
    if (padding a <=? padded) && (padded - padding a <? size_in a) then [(k, padded - padding a)] else [] in
  flat_map inside (seq 0 (taps a)).

Definition convolution_row (c : convolution) (weight : nat -> Q) (i : nat) : weights :=
  let (v, h) := (vertical c, horizontal c) in
  let '(out, group, pixel) :=
    (i mod channels_out c, (i / channels_out c) mod groups c, i / channels_out c / groups c) in
  let '(x, y, image) := (pixel mod size_out h, (pixel / size_out h) mod size_out v, pixel / size_out h / size_out v) in
  let entry '((ky, row), (kx, column), channel) :=
    ((((image * size_in v + row) * size_in h + column) * groups c + group) * channels_in c + channel,
     weight ((((group * taps v + ky) * taps h + kx) * channels_in c + channel) * channels_out c + out)) in
  map entry (list_prod (list_prod (window v y) (window h x)) (seq 0 (channels_in c))).

(** The places that output [i] reads, with their weights. *)
Definition map_row (m : linear_map) (i : nat) : weights :=
  match m with
  | Dense fan_in fan_out weight =>
      map (fun j => (i / fan_out * fan_in + j, weight (j * fan_out + i mod fan_out))) (seq 0 fan_in)
  | Sparse entries => entries i
  | Convolution c weight => convolution_row c weight i
  end.

(** ** Nodes *)

Definition copy_of (k : variable) : node := Affine [(k, 1%Q)] 0%Q.
Definition variables_of (x : operand) : list variable := seq (start x) (extent x).

(** The [count] elements of a node. *)
Definition elements (count : nat) (p : primitive) : list node :=
  let each element := map element (seq 0 count) in
  let row x m i := map (fun '(j, w) => (start x + j, w)) (map_row m i) in
  match p with
  | Values values => each (fun i => Affine [] (values i))
  | ValueOfPi => each (fun _ => Pi)
  | Gather x indices => each (fun i => copy_of (start x + indices i))
  | Concat xs => map copy_of (flat_map variables_of xs)
  | SumOf xs => each (fun i => Affine (map (fun '(x, sign) => (start x + i, sign)) xs) 0%Q)
  | ProductOf x y => each (fun i => Product (start x + i) (start y + i))
  | MaximumOf x y => each (fun i => Maximum (start x + i) (start y + i))
  | FunctionOf f x => each (fun i => Apply f (start x + i))
  | Mapped x m bias => each (fun i => Affine (row x m i) (bias i))
  | NoiseOf x m offsets absolutes r l =>
      each (fun i =>
        Noise {| terms := row x m i; offset := offsets i; relative := r; absolute := absolutes i; limit := l |})
  end.

Definition graph := list (nat * primitive).  (* each node, with its size *)
Definition written_out (g : graph) : list node := flat_map (fun '(count, p) => elements count p) g.

(** ** Shapes *)

Definition map_fits (m : linear_map) (from to : nat) : bool :=
  let in_blocks a b := (to mod b =? 0) && (from =? to / b * a) in
  match m with
  | Dense fan_in fan_out _ => in_blocks fan_in fan_out
  | Sparse entries => forallb (fun i => all_below from (map fst (entries i))) (seq 0 to)
  | Convolution c _ =>
      let area side := side (vertical c) * side (horizontal c) * groups c in
      in_blocks (area size_in * channels_in c) (area size_out * channels_out c)
  end.

Definition fits '((count, p) : nat * primitive) : bool :=
  let alike xs := forallb (fun x => extent x =? count) xs in
  match p with
  | Values _ | ValueOfPi => true
  | Gather x indices => all_below (extent x) (map indices (seq 0 count))
  | Concat xs => length (flat_map variables_of xs) =? count
  | SumOf xs => alike (map fst xs)
  | ProductOf x y | MaximumOf x y => alike [x; y]
  | FunctionOf _ x => alike [x]
  | Mapped x m _ | NoiseOf x m _ _ _ _ => map_fits m (extent x) count
  end.

(** ** Obligations *)

(** An obligation of [Spec.v], with a graph in place of its nodes. *)
Record kernel_obligation := {
  input_size : nat;
  kernel_graph : graph;
  zero_elements : list variable;
  input_boxes : list box;
  ways_to_fail : list alternative
}.

Definition in_scalars (k : kernel_obligation) : obligation :=
  {| inputs := input_size k; nodes := written_out (kernel_graph k); equations := zero_elements k;
     boxes := input_boxes k; alternatives := ways_to_fail k |}.

Definition all_fit (k : kernel_obligation) : bool := forallb fits (kernel_graph k).
