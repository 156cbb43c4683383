(** * The steps that add to what a cell knows. Each keeps every execution that the cell contains *)

From Outward Require Import Ranges Elementary Functions Chords Helpers Polynomials Table Vectors Fixed Cell Pass.

(** A node, with its weights rounded down to units. [error] is 0 if that changed none of them, and otherwise 1. *)
Record definition := { source : helper; rounded : vector; error : Z }.
Definition program := table definition.

Definition helper_at (p : program) (k : variable) : option helper := do d <- get p k; Some (source d).
Definition node_at (p : program) (k : variable) : option node :=
  match helper_at p k with Some (Node n) => Some n | _ => None end.

Inductive step :=
| Enclose (k : variable)  (* bounds from the operands' bounds; and lines, if the node is affine or a product *)
| Relax (k : variable) (lower_slope upper_slope : Z) (cuts : list Q)  (* lines for a function *)
| Planes (k : variable) (lower upper : Z * Z)  (* lines for a product, each exact where a factor has the given value *)
| Secant (k y z slope : variable)  (* f(a) − f(b) − chord·(a − b) is 0 *)
| Flatten (k : variable)  (* no lines: a pass then takes the bounds *)
| Restate (k relu : variable)  (* lines for max(a, b), which is b + relu(a − b) *)
| Tighten (k : variable) (upper : bool) (gain : positive) (forces : vector) (stop : variable -> bool).

Section Steps.
Variable unit : positive.
Let one := Zpos unit.

(** ** Rounded weights *)

Definition row_of (n : helper) : weights :=
  match n with Node (Affine row _) => row | Node (Noise n) => terms n | _ => [] end.

Definition define (n : helper) : definition :=
  {| source := n;
     rounded := fold_right (fun '(k, w) => Entry k (down unit w)) Zero (row_of n);
     error := if forallb (fun '(_, w) => up unit w <=? down unit w)%Z (row_of n) then 0%Z else 1%Z |}.

(** ** Affine nodes *)

(** Bounds on row·x; bounds on Σ fraction·x, for any fractions in [0, 1]; and the row without its dead variables. *)
Record totals := { least_sum : Z; most_sum : Z; below_zero : Z; above_zero : Z; alive : vector }.

Fixpoint total (c : cell) (row : vector) : option totals :=
  match row with
  | Zero => Some {| least_sum := 0; most_sum := 0; below_zero := 0; above_zero := 0; alive := Zero |}
  | Entry k w rest =>
      do f <- get c k;
      do t <- total c rest;
      Some (if (hi f =? 0) && (lo f =? 0) then t else
        {| least_sum := least_sum t + least_multiple w f; most_sum := most_sum t - least_multiple (- w) f;
           below_zero := below_zero t + Z.min 0 (lo f); above_zero := above_zero t + Z.max 0 (hi f);
           alive := Entry k w (alive t) |})%Z
  end.

Definition enclose_affine (c : cell) (k : variable) (d : definition) (bias : Q) : cell :=
  match total c (rounded d) with
  | None => c
  | Some t =>
      let under := (one * down unit bias + error d * below_zero t)%Z in
      let over := (one * up unit bias + error d * above_zero t)%Z in
      let c := narrow c k (floor (least_sum t + under) unit) (ceiling (most_sum t + over) unit) in
      with_lines c k (Line (alive t) (floor under unit)) (Line (alive t) (ceiling over unit))
  end.

(** ** Rounding errors *)

Fixpoint most_magnitudes (c : cell) (row : vector) (e : Z) : option Z :=
  match row with
  | Zero => Some 0%Z
  | Entry k w rest =>
      do f <- get c k; do sum <- most_magnitudes c rest e; Some ((Z.abs w + e) * Z.max (- lo f) (hi f) + sum)%Z
  end.

(** Upper bounds on the scale of a rounding error, and on its size. *)
Definition most_noise (c : cell) (d : definition) (n : noise) : option (Q * Q) :=
  do sum <- most_magnitudes c (rounded d) (error d);
  let scale := (rational unit (ceiling sum unit) + size (offset n))%Q in
  Some (scale, size (relative n) * scale + size (absolute n))%Q.

(** ** Products: xy = qx + py + ((x − p)(y − q) − pq), for any p and q *)

(** The row of qx + py, and the range of the rest. *)
Definition plane (a b : variable) (r t : range) (point : Z * Z) : vector * range :=
  let (p, q) := (rational unit (fst point), rational unit (snd point)) in
  (add (Entry a (snd point) Zero) (Entry b (fst point) Zero),
   sum (product (sum r (exactly (- p))) (sum t (exactly (- q)))) (exactly (- (p * q)))).

Definition with_planes (c : cell) (k : variable) (under over : vector * range) : cell :=
  with_lines c k (Line (fst under) (down unit (fst (snd under)))) (Line (fst over) (up unit (snd (snd over)))).

Definition enclose_product (c : cell) (k a b : variable) : cell :=
  match range_in unit c a, range_in unit c b with
  | Some r, Some t =>
      let middle (r : range) := down unit ((fst r + snd r) / 2) in
      let central := plane a b r t (middle r, middle t) in
      with_planes (narrow_to unit c k (Some (product r t))) k central central
  | _, _ => c
  end.

Definition planes (p : program) (c : cell) (k : variable) (lower upper : Z * Z) : cell :=
  match node_at p k with
  | Some (Product a b) =>
      match range_in unit c a, range_in unit c b with
      | Some r, Some t => with_planes c k (plane a b r t lower) (plane a b r t upper)
      | _, _ => c
      end
  | _ => c
  end.

(** ** Chords *)

Definition enclose_chord (c : cell) (k : variable) (f : function) (a b : variable) : cell :=
  match range_in unit c a, range_in unit c b with
  | Some r, Some t => narrow_to unit (narrow_to unit c k (slopes_between f r t)) k (slopes_apart f r t)
  | _, _ => c
  end.

Definition defined_on (c : cell) (f : function) (a : variable) : bool :=
  match f with
  | Reciprocal | Sqrt | Log => if (do r <- range_in unit c a; function_range f r) then true else false
  | _ => true
  end.

Definition secant (p : program) (c : cell) (k y z slope : variable) : cell :=
  match node_at p y, node_at p z, helper_at p slope with
  | Some (Apply f a), Some (Apply g b), Some (Chord h i j) =>
      let graph n := if existsb (Nat.eqb n) [y; z; a; b] then None else node_at p n in
      let residue := Sub (Sub (Var y) (Var z)) (Mul (Var slope) (Sub (Var a) (Var b))) in
      if same_function f g then if same_function f h then
        if (a =? i)%nat && (b =? j)%nat && defined_on c f a && defined_on c f b
           && always_zero graph (expanded (Sub (Var k) residue))
        then narrow c k 0 0 else c
      else c else c
  | _, _, _ => c
  end.

(** ** Any variable *)

Definition enclose_node (c : cell) (k : variable) (d : definition) (n : node) : cell :=
  match n with
  | Affine _ bias => enclose_affine c k d bias
  | Product a b => enclose_product c k a b
  | Maximum a b =>
      narrow_to unit c k (do r <- range_in unit c a; do t <- range_in unit c b;
                          Some (greatest (fst r) (fst t), greatest (snd r) (snd t)))
  | Apply Relu a => match get c a with Some f => narrow c k (Z.max 0 (lo f)) (Z.max 0 (hi f)) | None => c end
  | Apply f a => narrow_to unit c k (do r <- range_in unit c a; function_range f r)
  | Pi => narrow_to unit c k (pi_range tt)
  | Noise n => narrow_to unit c k (do (_, most) <- most_noise c d n; Some ((- most)%Q, most))
  end.

Definition enclose (p : program) (c : cell) (k : variable) : cell :=
  match get p k with
  | None => c
  | Some d => match source d with Node n => enclose_node c k d n | Chord f a b => enclose_chord c k f a b end
  end.

(** ** Lines for functions *)

Definition sloped (a : variable) (slope shift : Z) : line :=
  Line (if (slope =? 0)%Z then Zero else Entry a slope Zero) shift.

(** max(left·x, x) − slope·x has its extremes at the ends or at zero. [left] is 0 for ReLU, and −1 for |x|. *)
Definition kinked_lines (c : cell) (k a : variable) (left lower upper : Z) : cell :=
  match get c a with
  | None => c
  | Some f =>
      let gap slope x := (one * Z.max (left * x) x - slope * x)%Z in
      let kink := Z.max (lo f) (Z.min 0 (hi f)) in
      with_lines c k
        (sloped a lower (floor (Z.min (gap lower kink) (Z.min (gap lower (lo f)) (gap lower (hi f)))) unit))
        (sloped a upper (ceiling (Z.max (gap upper (lo f)) (gap upper (hi f))) unit))
  end.

Definition curved_lines (c : cell) (f : function) (a : variable) (lower upper : Z) (cuts : list Q) :=
  do r <- range_in unit c a;
  do _ <- (match f with Reciprocal | Sqrt | Log => function_range f r | _ => Some r end);
  do under <- band f (rational unit lower) (fst r) (snd r) cuts;
  do over <- (if (lower =? upper)%Z then Some under else band f (rational unit upper) (fst r) (snd r) cuts);
  Some (sloped a lower (down unit (fst under)), sloped a upper (up unit (snd over))).

Definition relax (p : program) (c : cell) (k : variable) (lower upper : Z) (cuts : list Q) : cell :=
  match node_at p k with
  | Some (Apply Relu a) => kinked_lines c k a 0 lower upper
  | Some (Apply Abs a) => kinked_lines c k a (-1) lower upper
  | Some (Apply f a) =>
      match curved_lines c f a lower upper cuts with
      | Some (under, over) => with_lines c k under over
      | None => with_lines c k Flat Flat
      end
  | _ => c
  end.

(** ** Maxima *)

Definition is_difference (n : option node) (a b : variable) : bool :=
  let is (entry : variable * Q) k w := (fst entry =? k)%nat && Qeq_bool (snd entry) w in
  match n with
  | Some (Affine [x; y] bias) => Qeq_bool bias 0 && (is x a 1 && is y b (-1) || is y a 1 && is x b (-1))%Q
  | _ => false
  end.

Definition restate (p : program) (c : cell) (k relu : variable) : cell :=
  match node_at p k, node_at p relu with
  | Some (Maximum a b), Some (Apply Relu d) =>
      let same := Line (Entry relu one (Entry b one Zero)) 0 in
      if is_difference (node_at p d) a b then with_lines c k same same else c
  | _, _ => c
  end.

(** ** Tightening. A larger [gain] keeps more digits of the coefficients *)

Definition tighten (c : cell) (k : variable) (upper : bool) (gain : positive) forces stop : cell :=
  match lower_bound unit c stop (Entry k (if upper then - Zpos gain else Zpos gain) Zero) forces with
  | None => c
  | Some bound => if upper then at_most c k (- floor bound gain) else at_least c k (floor bound gain)
  end.

Definition apply_step (p : program) (c : cell) (st : step) : cell :=
  match st with
  | Enclose k => enclose p c k
  | Relax k lower upper cuts => relax p c k lower upper cuts
  | Planes k lower upper => planes p c k lower upper
  | Secant k y z slope => secant p c k y z slope
  | Flatten k => with_lines c k Flat Flat
  | Restate k relu => restate p c k relu
  | Tighten k upper gain forces stop => tighten c k upper gain forces stop
  end.

(** ** Soundness *)

Variable v : valuation.
Let s := IZR (Zpos unit).
Let x := in_units unit v.
Let s_positive : 0 < s := positive_real unit.
Notation contains := (contains unit v).

Definition follows (p : program) := everywhere (fun k d => d = define (source d) /\ allows v (source d) (v k)) p.

Lemma helper_at_sound p k h : follows p -> helper_at p k = Some h -> allows v h (v k).
Proof. unfold helper_at. intro P. destruct (get p k) eqn:D; intros [= <-]. apply (P _ _ D). Qed.

Lemma node_at_sound p k n : follows p -> node_at p k = Some n -> may_be v n (v k).
Proof.
  unfold node_at. intro P. destruct (helper_at p k) as [[]|] eqn:D; intros [= <-]. apply (helper_at_sound _ _ _ P D).
Qed.

Inductive rounds (e : R) : weights -> vector -> Prop :=
| rounds_nil : rounds e [] Zero
| rounds_cons k w n row rest :
    0 <= s * Q2R w - IZR n <= e -> rounds e row rest -> rounds e ((k, w) :: row) (Entry k n rest).

Lemma define_rounds n : rounds (IZR (error (define n))) (row_of n) (rounded (define n)).
Proof.
  simpl. destruct (forallb _ _) eqn:exact.
  - induction (row_of n) as [|[k w] row IH]; simpl in *; conjuncts; constructor; auto.
    pose proof (down_bounds unit w). pose proof (up_above unit w).
    destruct (lebP (up unit w) (down unit w)); [unfold s; lra | discriminate].
  - clear exact. induction (row_of n) as [|[k w] row IH]; constructor; auto.
    pose proof (down_bounds unit w). unfold s. lra.
Qed.

Lemma total_sound c e row vec : contains c -> rounds e row vec -> forall t, total c vec = Some t ->
  IZR (least_sum t) <= dot (alive t) x <= IZR (most_sum t) /\
  e * IZR (below_zero t) <= s * s * weighted row v - dot (alive t) x <= e * IZR (above_zero t).
Proof.
  intro C. induction 1 as [|k w n row rest close _ IH]; cbn [total]; intros t E; [injection E as <-; simpl; lra|].
  destruct (get c k) as [f|] eqn:F, (total c rest) as [t'|]; try discriminate. injection E as <-.
  specialize (IH _ eq_refl). destruct (C _ _ F) as [bounds _]. fold x in bounds. cbn [weighted].
  replace (s * s * (Q2R w * v k + weighted row v)) with (s * Q2R w * x k + s * s * weighted row v)
    by (unfold x, in_units, s; ring).
  destruct (_ && _) eqn:dead.
  - apply andb_prop in dead as [H%Z.eqb_eq L%Z.eqb_eq]. rewrite H, L in bounds. replace (x k) with 0; lra.
  - pose proof (least_multiple_sound _ _ _ C n _ _ F) as low.
    pose proof (least_multiple_sound _ _ _ C (- n) _ _ F) as high.
    fold x in low, high. cbn [least_sum most_sum below_zero above_zero alive dot]. from_integers. split; [lra|].
    enough (e * Rmin 0 (IZR (lo f)) <= (s * Q2R w - IZR n) * x k <= e * Rmax 0 (IZR (hi f))) by lra.
    revert close. generalize (s * Q2R w - IZR n). clear - bounds. intros. by_cases; nra.
Qed.

Lemma enclose_affine_sound c k row bias : contains c -> v k = weighted row v + Q2R bias ->
  contains (enclose_affine c k (define (Node (Affine row bias))) bias).
Proof.
  intros C value. unfold enclose_affine. destruct (total c _) as [t|] eqn:T; [|easy].
  apply (total_sound _ _ _ _ C (define_rounds _)) in T. cbn [row_of] in T. cbv zeta.
  set (under := (one * down unit bias + _)%Z). set (over := (one * up unit bias + _)%Z).
  assert (IZR under <= s * x k - dot (alive t) x <= IZR over).
  { unfold under, over, one. from_integers. destruct (down_bounds unit bias) as [low _].
    pose proof (up_above unit bias) as high. apply (Rmult_le_compat_l s) in low, high; try lra.
    change (x k) with (s * v k). rewrite value. unfold s in *. lra. }
  apply with_lines_sound; [apply narrow_sound; [easy|]| |].
  - split; [apply floor_below | apply ceiling_above]; rewrite plus_IZR; fold s x; lra.
  - pose proof (floor_bounds under unit). simpl. fold s x in H0 |- *. lra.
  - pose proof (floor_bounds (- over) unit). simpl. unfold ceiling. rewrite opp_IZR in *. fold s x in H0 |- *. lra.
Qed.

Lemma most_magnitudes_sound c e row vec : contains c -> rounds (IZR e) row vec ->
  forall sum, most_magnitudes c vec e = Some sum -> s * (s * magnitudes row v) <= IZR sum.
Proof.
  intro C. induction 1 as [|k w n row rest close _ IH]; simpl; intros sum E; [injection E as <-; lra|].
  destruct (get c k) as [f|] eqn:F, (most_magnitudes c rest e); try discriminate. injection E as <-.
  specialize (IH _ eq_refl). destruct (C _ _ F) as [bounds _]. unfold in_units in bounds. fold s in bounds.
  from_integers.
  assert (product : Rabs (s * Q2R w) * Rabs (s * v k) <= (Rabs (IZR n) + IZR e) * Rmax (- IZR (lo f)) (IZR (hi f))).
  { apply Rmult_le_compat; try apply Rabs_pos; clear IH; by_cases; lra. }
  rewrite !Rabs_mult, (Rabs_pos_eq s) in * by lra. lra.
Qed.

Lemma most_noise_sound c n scale most : contains c -> most_noise c (define (Node (Noise n))) n = Some (scale, most) ->
  noise_scale n v <= Q2R scale /\ noise_size n v <= Q2R most.
Proof.
  unfold most_noise. intro C. destruct (most_magnitudes _ _ _) as [sum|] eqn:M; intros [= <- <-].
  apply (most_magnitudes_sound _ _ _ _ C (define_rounds _)), ceiling_above in M.
  rewrite <- (rational_scaled unit) in M. apply Rmult_le_reg_l in M; [|easy].
  unfold noise_size, noise_scale. to_reals. pose proof (Rabs_pos (Q2R (relative n))). simpl in M. nra.
Qed.

(** A range for the node less a linear form gives its two lines. *)
Lemma lines_from k row r : inside (v k - dot row v / s) r ->
  lies_below unit v k (Line row (down unit (fst r))) /\ lies_above unit v k (Line row (up unit (snd r))).
Proof.
  intros H%(rounded_outward unit). simpl. fold s in H |- *.
  replace (dot row (in_units unit v)) with (s * dot row v)
    by (clear H; induction row; simpl; rewrite <- ?IHrow; unfold in_units, s; ring).
  replace (s * (v k - dot row v / s)) with (s * v k - dot row v) in H by (field; lra).
  unfold in_units. fold s. nra.
Qed.

Lemma plane_sound k a b r t point : v k = v a * v b -> inside (v a) r -> inside (v b) t ->
  inside (v k - dot (fst (plane a b r t point)) v / s) (snd (plane a b r t point)).
Proof.
  intros value A B. destruct point as [m n]. cbn [plane fst snd]. rewrite dot_add. cbn [dot].
  set (p := rational unit m). set (q := rational unit n).
  replace (v k - _) with ((v a + Q2R (- p)) * (v b + Q2R (- q)) + Q2R (- (p * q)))
    by (to_reals; rewrite value, <- (rational_scaled unit m), <- (rational_scaled unit n); fold s p q; field; lra).
  auto using sum_sound, product_sound, exactly_sound.
Qed.

Lemma with_planes_sound c k a b r t lower upper : contains c -> v k = v a * v b -> inside (v a) r -> inside (v b) t ->
  contains (with_planes c k (plane a b r t lower) (plane a b r t upper)).
Proof. intros. apply with_lines_sound; [easy|..]; now apply lines_from, plane_sound. Qed.

Lemma enclose_product_sound c k a b : contains c -> v k = v a * v b -> contains (enclose_product c k a b).
Proof.
  intros C value. unfold enclose_product.
  destruct (range_in unit c a) as [r|] eqn:A, (range_in unit c b) as [t|] eqn:B; try easy.
  apply (range_in_sound _ _ _ C) in A, B. apply with_planes_sound; try easy.
  apply narrow_to_sound; [easy|]. intros ? [= <-]. rewrite value. now apply product_sound.
Qed.

Lemma planes_sound p c k lower upper : follows p -> contains c -> contains (planes p c k lower upper).
Proof.
  intros P C. unfold planes. destruct (node_at p k) as [[|a b| | | |]|] eqn:N; try easy.
  destruct (range_in unit c a) eqn:A, (range_in unit c b) eqn:B; try easy.
  apply (range_in_sound _ _ _ C) in A, B. apply (node_at_sound _ _ _ P) in N. now apply with_planes_sound.
Qed.

Lemma enclose_chord_sound c k f a b : contains c -> v k = chord f (v a) (v b) -> contains (enclose_chord c k f a b).
Proof.
  intros C value. unfold enclose_chord. destruct (range_in unit c a) eqn:A, (range_in unit c b) eqn:B; try easy.
  apply (range_in_sound _ _ _ C) in A, B.
  repeat apply narrow_to_sound; rewrite ?value; eauto using slopes_between_sound, slopes_apart_sound.
Qed.

Lemma defined_on_sound c f a : contains c -> defined_on c f a = true -> in_domain f (v a).
Proof.
  intro C. unfold defined_on. destruct (range_in unit c a) as [r|] eqn:A; [|now destruct f].
  destruct (function_range f r) eqn:F; [|now destruct f].
  intros _. apply (function_range_sound _ _ _ _ (range_in_sound _ _ _ C _ _ A) F).
Qed.

Lemma secant_sound p c k y z slope : follows p -> contains c -> contains (secant p c k y z slope).
Proof.
  intros P C. unfold secant. destruct (node_at p y) as [[| | |f a| |]|] eqn:Y; try easy.
  destruct (node_at p z) as [[| | |g b| |]|] eqn:Z; try easy.
  destruct (helper_at p slope) as [[|h i j]|] eqn:S; try easy.
  destruct (same_function f g) as [<-|], (same_function f h) as [<-|]; try easy.
  cbv zeta. destruct (_ && _) eqn:tests; [|exact C]. rewrite !andb_true_iff, !Nat.eqb_eq in tests.
  destruct tests as [[[[<- <-] A%(defined_on_sound _ _ _ C)] B%(defined_on_sound _ _ _ C)] zero].
  apply (always_zero_sound v) in zero;
    [|clear zero; intros n ?; destruct (existsb _ _); [easy | now apply node_at_sound]].
  apply (node_at_sound _ _ _ P) in Y, Z. apply (helper_at_sound _ _ _ P) in S.
  rewrite at_expanded in zero. cbn [meaning Sub allows] in zero, S. rewrite (Y A), (Z B), S in zero. to_reals.
  pose proof (chord_rises f (v a) (v b)). apply narrow_sound; [easy|]. unfold in_units. replace (v k) with 0; lra.
Qed.

Lemma enclose_sound p c k : follows p -> contains c -> contains (enclose p c k).
Proof.
  intros P C. unfold enclose. destruct (get p k) as [d|] eqn:D; [|easy]. destruct (P _ _ D) as [same value].
  destruct (source d) as [[row bias|a b|a b|f a| |n]|]; simpl in value; subst d; cbn [enclose_node].
  7: now apply enclose_chord_sound.
  - now apply enclose_affine_sound.
  - now apply enclose_product_sound.
  - apply narrow_to_sound; [easy|]. intro.
    destruct (range_in unit c a) eqn:A, (range_in unit c b) eqn:B; intros [= <-].
    apply (range_in_sound _ _ _ C) in A, B. rewrite value. ends. clear - A B. by_cases; lra.
  - assert (contains (narrow_to unit c k (do r <- range_in unit c a; function_range f r))).
    { apply narrow_to_sound; [easy|]. intros t E. destruct (range_in unit c a) eqn:A; [|discriminate].
      destruct (function_range_sound _ _ _ _ (range_in_sound _ _ _ C _ _ A) E). now rewrite value. }
    destruct f; try assumption. destruct (get c a) eqn:A; [|easy]. destruct (C _ _ A) as [bounds _].
    apply narrow_sound; [easy|]. unfold in_units in *. rewrite value by easy. simpl Spec.value.
    from_integers. fold s in bounds |- *. clear - bounds s_positive. by_cases; nra.
  - apply narrow_to_sound; [easy|]. rewrite value. apply pi_range_sound.
  - apply narrow_to_sound; [easy|]. intro. destruct (most_noise _ _ _) as [[scale most]|] eqn:M; intros [= <-].
    apply (most_noise_sound _ _ _ _ C) in M. ends. by_cases; lra.
Qed.

Lemma dot_sloped a slope y : dot (if (slope =? 0)%Z then Zero else Entry a slope Zero) y = IZR slope * y a.
Proof. destruct (Z.eqb_spec slope 0) as [->|]; simpl; ring. Qed.

Lemma kink_extremes (left right l y h : R) : left <= right -> l <= y <= h ->
  let g t := Rmax (left * t) (right * t) in
  Rmin (g (Rmax l (Rmin 0 h))) (Rmin (g l) (g h)) <= g y <= Rmax (g l) (g h).
Proof.
  intros order between g.
  assert (on_left : forall t, t <= 0 -> g t = left * t) by (intros; apply Rmax_left; nra).
  assert (on_right : forall t, 0 <= t -> g t = right * t) by (intros; apply Rmax_right; nra).
  split.
  - set (kink := Rmax l (Rmin 0 h)).
    enough (g kink <= g y \/ g l <= g y \/ g h <= g y) by (clearbody g kink; by_cases; lra).
    assert (y <= kink <= 0 \/ 0 <= kink <= y) as [|] by (unfold kink; by_cases; lra).
    + rewrite (on_left kink), (on_left y), (on_left l) by lra. destruct (Rle_dec 0 left); [right; left | left]; nra.
    + rewrite (on_right kink), (on_right y), (on_right h) by lra. destruct (Rle_dec 0 right); [left | do 2 right]; nra.
  - assert (linear : forall m, m * y <= m * l \/ m * y <= m * h)
      by (intro m; destruct (Rle_dec 0 m); [right | left]; nra).
    unfold g. destruct (linear left), (linear right); by_cases; lra.
Qed.

Lemma kinked_lines_sound c k a left lower upper : contains c -> IZR left <= 1 -> v k = Rmax (IZR left * v a) (v a) ->
  contains (kinked_lines c k a left lower upper).
Proof.
  intros C order value. unfold kinked_lines. destruct (get c a) as [f|] eqn:F; [|easy].
  destruct (C _ _ F) as [bounds _].
  assert (gap : forall slope t,
    s * Rmax (IZR left * t) t - slope * t = Rmax ((s * IZR left - slope) * t) ((s - slope) * t)).
  { intros. rewrite <- RmaxRmult by lra. by_cases; lra. }
  assert (own : x k = Rmax (IZR left * x a) (x a)).
  { unfold x, in_units. fold s. rewrite value, <- RmaxRmult by lra. f_equal. ring. }
  assert (extremes := fun slope H => kink_extremes (s * IZR left - slope) (s - slope) _ _ _ H bounds).
  cbv beta zeta in *. fold x in extremes.
  apply with_lines_sound; [easy| |]; unfold sloped, lies_below, lies_above; rewrite dot_sloped; fold s x.
  - set (n := Z.min _ _). destruct (floor_bounds n unit) as [rounding _]. fold s in rounding.
    enough (IZR n <= s * x k - IZR lower * x a) by lra.
    unfold n, one. from_integers. fold s. rewrite own, !gap. apply extremes. nra.
  - set (n := Z.max _ _). destruct (floor_bounds (- n) unit) as [rounding _]. fold s in rounding.
    unfold ceiling. rewrite opp_IZR in *. enough (s * x k - IZR upper * x a <= IZR n) by lra.
    unfold n, one. from_integers. fold s. rewrite own, !gap. apply extremes. nra.
Qed.

Lemma curved_lines_sound c f k a lower upper cuts under over : contains c -> may_be v (Apply f a) (v k) ->
  curved_lines c f a lower upper cuts = Some (under, over) -> lies_below unit v k under /\ lies_above unit v k over.
Proof.
  unfold curved_lines. intros C value. destruct (range_in unit c a) as [[l h]|] eqn:A; [|discriminate].
  apply (range_in_sound _ _ _ C) in A. destruct (match f with Reciprocal => _ | _ => _ end) eqn:domain; [|discriminate].
  assert (own : v k = Spec.value f (v a)).
  { apply value. destruct f; try exact I; apply (function_range_sound _ _ _ _ A domain). }
  assert (lines : forall slope t, band f (rational unit slope) l h cuts = Some t ->
    lies_below unit v k (sloped a slope (down unit (fst t))) /\ lies_above unit v k (sloped a slope (up unit (snd t)))).
  { intros slope t B%(band_sound _ _ _ _ _ _ _ A). apply lines_from. rewrite dot_sloped, own.
    rewrite <- (rational_scaled unit slope). fold s.
    now replace (s * Q2R (rational unit slope) * v a / s) with (Q2R (rational unit slope) * v a) by (field; lra). }
  cbn [fst snd]. destruct (band f (rational unit lower) l h cuts) eqn:L; [|discriminate].
  destruct (Z.eqb_spec lower upper) as [<-|]; [intros [= <- <-]; now apply lines|].
  destruct (band f (rational unit upper) l h cuts) eqn:U; intros [= <- <-]. split; now apply lines.
Qed.

Lemma relax_sound p c k lower upper cuts : follows p -> contains c -> contains (relax p c k lower upper cuts).
Proof.
  intros P C. unfold relax. destruct (node_at p k) as [[| | |f a| |]|] eqn:N; try easy.
  apply (node_at_sound _ _ _ P) in N.
  assert (contains match curved_lines c f a lower upper cuts with
                   | Some (under, over) => with_lines c k under over | None => with_lines c k Flat Flat end).
  { destruct (curved_lines _ _ _ _ _ _) as [[under over]|] eqn:L; [|now apply with_lines_sound].
    apply with_lines_sound; [easy|..]; eapply curved_lines_sound; eauto. }
  destruct f; try assumption; (apply kinked_lines_sound; [easy | lra | rewrite (N I); simpl; by_cases; lra]).
Qed.

Lemma restate_sound p c k relu : follows p -> contains c -> contains (restate p c k relu).
Proof.
  intros P C. unfold restate. destruct (node_at p k) as [[| |a b| | |]|] eqn:K; try easy.
  destruct (node_at p relu) as [[| | |[] d| |]|] eqn:R; try easy.
  destruct (is_difference _ a b) eqn:difference; [|easy].
  apply (node_at_sound _ _ _ P) in K, R. specialize (R I). simpl in K, R.
  assert (v d = v a - v b).
  { destruct (node_at p d) as [[[|[i m] [|[j n] []]] bias| | | | |]|] eqn:D; try discriminate.
    apply (node_at_sound _ _ _ P) in D. simpl in D, difference.
    rewrite andb_true_iff, orb_true_iff, !andb_true_iff, !Nat.eqb_eq in difference.
    destruct difference as [B [[[-> M] [-> N]]|[[-> M] [-> N]]]]; apply Qeq_bool_real in B, M, N;
      rewrite D, B, M, N; to_reals; ring. }
  assert (same : v k = v relu + v b) by (by_cases; lra).
  apply with_lines_sound; [easy|..]; simpl; unfold in_units, one; rewrite same; lra.
Qed.

Lemma tighten_sound c k upper gain forces stop : contains c -> contains (tighten c k upper gain forces stop).
Proof.
  intro C. unfold tighten. destruct (lower_bound _ _ _ _ _) as [bound|] eqn:B; [|easy].
  apply (lower_bound_sound _ _ _ _ C) in B. cbn [dot] in B. destruct upper.
  - apply at_most_sound; [easy|]. pose proof (floor_below bound gain (- in_units unit v k)). rewrite opp_IZR in *. lra.
  - apply at_least_sound, floor_below; [easy | lra].
Qed.

Lemma apply_step_sound p c st : follows p -> contains c -> contains (apply_step p c st).
Proof.
  destruct st; simpl; auto using enclose_sound, relax_sound, planes_sound, secant_sound, restate_sound, tighten_sound.
  intros. now apply with_lines_sound.
Qed.

End Steps.
