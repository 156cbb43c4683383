(** * The backward pass: a lower bound on a linear form, by replacing each variable with one of its lines

    It keeps this true, with x the execution in units:

        target ≥ pending·x + Σ multiple·row·x + unit·constant. *)

From Outward Require Import Ranges Table Vectors Fixed Cell.

Record progress := { pending : vector; rows : list (Z * vector); constant : Z }.

Section Pass.
Variables (unit : positive) (c : cell).
(** Where the search wants a variable's bounds, and not its lines. *)
Variable stop : variable -> bool.

(** a·x is at least this, for x within the bounds. *)
Definition least_multiple (a : Z) (f : facts) : Z := if (0 <=? a)%Z then (a * lo f)%Z else (a * hi f)%Z.

Fixpoint by_bounds (p : vector) (sum : Z) : option Z :=
  match p with
  | Zero => Some sum
  | Entry k a rest => do f <- get c k; by_bounds rest (sum + least_multiple a f)%Z
  end.

(** Rounding the coefficient a down to m units leaves less than one unit, which the variable multiplies. *)
Definition rounding_charge (a m : Z) (f : facts) : Z :=
  if (0 <=? lo f)%Z then 0%Z else if (m * Zpos unit =? a)%Z then 0%Z else lo f.

Definition first_after (row : vector) (k : variable) : variable :=
  match row with Zero => k | Entry j _ _ => if (j <? k)%nat then k else S j end.

(** Replaces the leading variables, until it comes to one below [barrier]: the rows so far may add to that one. *)
Fixpoint sweep (p : vector) (barrier : variable) (found : list (Z * vector)) (sum : Z) : option progress :=
  match p with
  | Zero => Some {| pending := Zero; rows := found; constant := sum |}
  | Entry k a rest =>
      if (k <? barrier)%nat then Some {| pending := p; rows := found; constant := sum |} else
      do f <- get c k;
      let m := floor a unit in
      let sum := (sum + rounding_charge a m f)%Z in
      match (if (m =? 0)%Z || stop k then Flat else if (0 <=? m)%Z then below f else above f) with
      | Flat => sweep rest barrier found (sum + least_multiple m f)%Z
      | Line row shift => sweep rest (first_after row barrier) ((m, row) :: found) (sum + m * shift)%Z
      end
  end.

Fixpoint pass (sweeps : nat) (p : vector) (sum : Z) : option Z :=
  match sweeps, p with
  | S sweeps, Entry _ _ _ =>
      do next <- sweep p 0%nat [] sum;
      pass sweeps (add (pending next) (combination (rows next))) (constant next)
  | _, _ => by_bounds p (Zpos unit * sum)%Z
  end.

Definition leading (p : vector) : nat := match p with Zero => 0%nat | Entry k _ _ => S k end.

(** target = (target + forces) − forces, for any forces. A pass bounds the first part, and the cell's bounds the second.
    That is how a split of a neuron, a term that is met, or a lemma comes to count. *)
Definition lower_bound (target forces : vector) : option Z :=
  let p := add target forces in
  do bound <- pass (leading p) p 0%Z; by_bounds (times (-1) forces) bound.

Variable v : valuation.
Hypothesis C : contains unit v c.
Let s := IZR (Zpos unit).
Let x := in_units unit v.

Lemma least_multiple_sound a k f : get c k = Some f -> IZR (least_multiple a f) <= IZR a * x k.
Proof. intros [? _]%C. unfold least_multiple, x. destruct (lebP 0 a); from_integers; nra. Qed.

Lemma by_bounds_sound p : forall sum bound, by_bounds p sum = Some bound -> IZR bound <= dot p x + IZR sum.
Proof.
  induction p as [|k a rest IH]; simpl; intros sum bound E; [injection E as <-; lra|].
  destruct (get c k) eqn:F; [|discriminate]. apply IH in E. apply (least_multiple_sound a) in F. from_integers. lra.
Qed.

Lemma rounding_charge_sound a k f : get c k = Some f ->
  s * IZR (rounding_charge a (floor a unit) f) + IZR (floor a unit) * (s * x k) <= IZR a * x k.
Proof.
  intros [[? _] _]%C. pose proof (floor_bounds a unit). unfold rounding_charge. fold s x in H, H0.
  set (left := IZR a - s * IZR (floor a unit)). assert (0 <= left <= s) by (unfold left; lra).
  enough (s * IZR (rounding_charge a (floor a unit) f) <= left * x k) by (unfold left, rounding_charge in *; lra).
  unfold rounding_charge. destruct (lebP 0 (lo f)); [nra|].
  destruct (Z.eqb_spec (floor a unit * Zpos unit) a) as [exact%(f_equal IZR)|]; [|nra].
  rewrite mult_IZR in exact. replace left with 0 by (unfold left, s; lra). lra.
Qed.

Lemma sweep_sound p : forall barrier found sum next, sweep p barrier found sum = Some next ->
  dot (pending next) x + dots x (rows next) + s * IZR (constant next) <= dot p x + dots x found + s * IZR sum.
Proof.
  induction p as [|k a rest IH]; cbn [sweep]; intros barrier found sum next E; [injection E as <-; simpl; lra|].
  destruct (k <? barrier)%nat; [injection E as <-; simpl; lra|].
  destruct (get c k) as [f|] eqn:F; [|discriminate].
  pose proof (rounding_charge_sound a k f F) as charge. set (m := floor a unit) in *.
  destruct (if (m =? 0)%Z || stop k then _ else _) as [|row shift] eqn:L; apply IH in E; simpl in *; from_integers.
  - pose proof (least_multiple_sound m k f F). assert (0 < s) by apply positive_real. nra.
  - enough (IZR m * (dot row x + s * IZR shift) <= IZR m * (s * x k)) by lra.
    destruct (C _ _ F) as (_ & under & over). destruct (_ || _); [discriminate|].
    destruct (lebP 0 m); rewrite L in *; simpl in under, over; fold s x in under, over; nra.
Qed.

Lemma pass_sound sweeps : forall p sum bound, pass sweeps p sum = Some bound -> IZR bound <= dot p x + s * IZR sum.
Proof.
  induction sweeps as [|sweeps IH]; intros p sum bound E; [|destruct p]; cbn [pass] in E.
  1,2: apply by_bounds_sound in E; now rewrite mult_IZR in E.
  destruct (sweep _ _ _ _) eqn:S; [|discriminate]. apply sweep_sound in S. apply IH in E.
  rewrite dot_add, dot_combination in E. simpl in *. lra.
Qed.

Lemma lower_bound_sound target forces bound : lower_bound target forces = Some bound -> IZR bound <= dot target x.
Proof.
  unfold lower_bound. destruct (pass _ _ _) eqn:P; [|discriminate]. intros E%by_bounds_sound.
  apply pass_sound in P. rewrite dot_add in P. rewrite dot_times in E. lra.
Qed.

End Pass.
