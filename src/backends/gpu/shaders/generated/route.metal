#pragma STDC FP_CONTRACT OFF
#include <metal_stdlib>
#include <metal_math>
#include <metal_texture>
using namespace metal;
struct Constants_0
{
    ulong arguments_0;
    int variant_0;
    int slice_0;
    int grid_x_0;
    int grid_z_0;
};
struct KernelContext_0
{
    Constants_0 constant* constants_0;
    uint _S1;
    uint _S2;
    array<float, int(64)> threadgroup* of_subgroup_0;
    array<float, int(1024)> threadgroup* merits_0;
    array<float, int(64)> threadgroup* group_merits_0;
};
float or_else_0(float device* numbers_0, int index_0, float absent_0, KernelContext_0 thread* kernelContext_0)
{
    bool _S3 = numbers_0 != nullptr;
    float device* _S4;
    if(_S3)
    {
        _S4 = numbers_0 + index_0;
    }
    else
    {
        _S4 = (float device*)kernelContext_0->constants_0->arguments_0;
    }
    float number_0 = *_S4;
    float _S5;
    if(_S3)
    {
        _S5 = number_0;
    }
    else
    {
        _S5 = absent_0;
    }
    return _S5;
}
struct Team_0
{
    int rank_0;
    int size_0;
};
Team_0 Team_x24init_0(int rank_1, int size_1)
{
    thread Team_0 _S6;
    (&_S6)->rank_0 = rank_1;
    (&_S6)->size_0 = size_1;
    return _S6;
}
struct Rows_0
{
    float device* data_0;
    long stride_0;
};
float device* row_of_0(const Rows_0 thread* rows_0, int row_0)
{
    return rows_0->data_0 + long(row_0) * rows_0->stride_0;
}
int Team_share_0(const Team_0 thread* this_0, float value_0, KernelContext_0 thread* kernelContext_1)
{
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if((kernelContext_1->_S1) == 0U)
    {
        uint _S7 = uint(this_0->rank_0) / kernelContext_1->_S2;
        (*kernelContext_1->of_subgroup_0)[_S7] = value_0;
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    uint _S8 = uint(this_0->size_0) / kernelContext_1->_S2;
    return int(_S8);
}
float Team_largest_0(const Team_0 thread* this_1, float value_1, KernelContext_0 thread* kernelContext_2)
{
    float _S9 = simd_max(value_1);
    int _S10 = Team_share_0(this_1, _S9, kernelContext_2);
    int _S11 = _S10 - int(1);
    float top_0 = -3.00000000549775576e+38f;
    int i_0 = _S11;
    for(;;)
    {
        if(i_0 >= int(0))
        {
        }
        else
        {
            break;
        }
        float _S12 = max(top_0, (*kernelContext_2->of_subgroup_0)[i_0]);
        int i_1 = i_0 - int(1);
        top_0 = _S12;
        i_0 = i_1;
    }
    return top_0;
}
float Team_sum_0(const Team_0 thread* this_2, float value_2, KernelContext_0 thread* kernelContext_3)
{
    float _S13 = simd_sum(value_2);
    int _S14 = Team_share_0(this_2, _S13, kernelContext_3);
    int i_2 = _S14 - int(1);
    float total_0 = 0.0f;
    for(;;)
    {
        if(i_2 >= int(0))
        {
        }
        else
        {
            break;
        }
        float total_1 = total_0 + (*kernelContext_3->of_subgroup_0)[i_2];
        i_2 = i_2 - int(1);
        total_0 = total_1;
    }
    return total_0;
}
float sigmoid_0(float x_0)
{
    float _S15;
    if(x_0 < -80.0f)
    {
        _S15 = -80.0f;
    }
    else
    {
        _S15 = x_0;
    }
    return 1.0f / (1.0f + exp2(-1.4426950216293335f * _S15));
}
float softplus_0(float x_1)
{
    float _S16;
    if(x_1 > 20.0f)
    {
        _S16 = x_1;
    }
    else
    {
        if(x_1 < -8.0f)
        {
            _S16 = exp(x_1);
        }
        else
        {
            _S16 = log(1.0f + exp(x_1));
        }
    }
    return _S16;
}
struct RowInfo_0
{
    int position_0;
    array<int, int(2)> tables_0;
    int source_0;
    int token_0;
};
struct SnapshotInfo_0
{
    int tokens_0;
    ulong slot_0;
};
struct SpanInfo_0
{
    int first_row_0;
    int tokens_1;
    int position_1;
    int snapshot_count_0;
    SnapshotInfo_0 device* snapshots_0;
    ulong slot_1;
};
struct List_0
{
    SpanInfo_0 device* at_0;
    int count_0;
};
struct KvSplit_0
{
    int row_1;
    int position_2;
    int table_0;
    int split_0;
    int first_0;
    int count_1;
};
struct List_1
{
    KvSplit_0 device* at_0;
    int count_0;
};
struct QueryRun_0
{
    int first_row_1;
    int tokens_2;
};
struct List_2
{
    QueryRun_0 device* at_0;
    int count_0;
};
struct Batch_0
{
    int count_2;
    int top_k_0;
    RowInfo_0 device* rows_1;
    ulong device* pages_0;
    List_0 spans_0;
    array<List_1, int(2)> splits_0;
    List_2 runs_0;
};
struct ExpertTile_0
{
    int expert_0;
    int first_1;
};
struct ExpertLists_0
{
    int device* counts_0;
    int device* pairs_0;
    ExpertTile_0 device* tiles_0;
    int experts_0;
    int capacity_0;
};
struct RouteArgs_0
{
    Batch_0 device* batch_0;
    ExpertLists_0 lists_0;
    int tile_tokens_0;
    Rows_0 router_0;
    int scores_0;
    bool chooses_by_logits_0;
    bool renormalize_0;
    float least_total_0;
    int chosen_0;
    int groups_0;
    int chosen_groups_0;
    int group_best_0;
    float scale_0;
    float device* choice_bias_0;
    float device* weights_0;
    int device* experts_read_0;
};
float score_of_0(RouteArgs_0 device* args_0, float logit_0, float2 softmax_0)
{
    if((args_0->scores_0) == int(0))
    {
        return exp(logit_0 - softmax_0.x) / softmax_0.y;
    }
    float _S17;
    if((args_0->scores_0) == int(1))
    {
        _S17 = sigmoid_0(logit_0);
    }
    else
    {
        _S17 = sqrt(softplus_0(logit_0));
    }
    return _S17;
}
int size_bits_0(float x_2)
{
    return (as_type<int>((x_2))) & int(2147483647);
}
bool is_finite_0(float x_3)
{
    return (size_bits_0(x_3)) < int(2139095040);
}
float sum_of_best_0(int first_2, int size_2, int count_3, KernelContext_0 thread* kernelContext_4)
{
    float below_0 = 3.00000000549775576e+38f;
    int _S18 = count_3;
    float sum_0 = 0.0f;
    for(;;)
    {
        if(_S18 > int(0))
        {
        }
        else
        {
            break;
        }
        float best_0 = -3.00000000549775576e+38f;
        int copies_0 = int(1);
        int e_0 = first_2;
        for(;;)
        {
            if(e_0 < (first_2 + size_2))
            {
            }
            else
            {
                break;
            }
            bool _S19;
            if(((*kernelContext_4->merits_0)[e_0]) >= below_0)
            {
                _S19 = true;
            }
            else
            {
                _S19 = ((*kernelContext_4->merits_0)[e_0]) < best_0;
            }
            if(_S19)
            {
                e_0 = e_0 + int(1);
                continue;
            }
            int _S20;
            if(((*kernelContext_4->merits_0)[e_0]) == best_0)
            {
                _S20 = copies_0 + int(1);
            }
            else
            {
                _S20 = int(1);
            }
            best_0 = (*kernelContext_4->merits_0)[e_0];
            copies_0 = _S20;
            e_0 = e_0 + int(1);
        }
        float sum_1 = sum_0 + float(min(copies_0, _S18)) * best_0;
        int _S21 = _S18 - copies_0;
        below_0 = best_0;
        _S18 = _S21;
        sum_0 = sum_1;
    }
    return max(sum_0, -3.00000000549775576e+38f);
}
void keep_best_groups_0(RouteArgs_0 device* args_1, int thread_0, KernelContext_0 thread* kernelContext_5)
{
    int size_3 = (&args_1->lists_0)->experts_0 / args_1->groups_0;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if(thread_0 < (args_1->groups_0))
    {
        float _S22 = sum_of_best_0(thread_0 * size_3, size_3, args_1->group_best_0, kernelContext_5);
        (*kernelContext_5->group_merits_0)[thread_0] = _S22;
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    int e_1 = thread_0;
    for(;;)
    {
        if(e_1 < ((&args_1->lists_0)->experts_0))
        {
        }
        else
        {
            break;
        }
        int _S23 = e_1 / size_3;
        float _S24 = (*kernelContext_5->group_merits_0)[_S23];
        int other_0 = int(0);
        int better_0 = int(0);
        for(;;)
        {
            if(other_0 < (args_1->groups_0))
            {
            }
            else
            {
                break;
            }
            int _S25 = e_1 / size_3;
            bool _S26;
            if(other_0 < _S25)
            {
                _S26 = ((*kernelContext_5->group_merits_0)[other_0]) >= _S24;
            }
            else
            {
                _S26 = ((*kernelContext_5->group_merits_0)[other_0]) > _S24;
            }
            int _S27;
            if(_S26)
            {
                _S27 = int(1);
            }
            else
            {
                _S27 = int(0);
            }
            int better_1 = better_0 + _S27;
            other_0 = other_0 + int(1);
            better_0 = better_1;
        }
        if(better_0 >= (args_1->chosen_groups_0))
        {
            (*kernelContext_5->merits_0)[e_1] = -3.00000000549775576e+38f;
        }
        e_1 = e_1 + int(64);
    }
    return;
}
int best_of_0(int experts_1, const Team_0 thread* team_0, KernelContext_0 thread* kernelContext_6)
{
    float best_1 = -3.00000000549775576e+38f;
    int index_1 = experts_1;
    int e_2 = team_0->rank_0;
    for(;;)
    {
        if(e_2 < experts_1)
        {
        }
        else
        {
            break;
        }
        if(((*kernelContext_6->merits_0)[e_2]) <= best_1)
        {
            e_2 = e_2 + team_0->size_0;
            continue;
        }
        best_1 = (*kernelContext_6->merits_0)[e_2];
        index_1 = e_2;
        e_2 = e_2 + team_0->size_0;
    }
    float _S28 = Team_largest_0(team_0, best_1, kernelContext_6);
    if(best_1 == _S28)
    {
        index_1 = - index_1;
    }
    else
    {
        index_1 = - experts_1;
    }
    float _S29 = Team_largest_0(team_0, float(index_1), kernelContext_6);
    return - int(_S29);
}
int count_in_0(int device* counter_0)
{
    int _S30 = atomic_fetch_add_explicit((atomic<int> device*)((ulong)(counter_0)), int(1), memory_order_relaxed);
    return _S30;
}
ExpertTile_0 ExpertTile_x24init_0(int expert_1, int first_3)
{
    thread ExpertTile_0 _S31;
    (&_S31)->expert_0 = expert_1;
    (&_S31)->first_1 = first_3;
    return _S31;
}
void enlist_0(RouteArgs_0 device* args_2, int expert_2, int pair_0)
{
    ExpertLists_0 lists_1 = args_2->lists_0;
    int place_0 = count_in_0(args_2->lists_0.counts_0 + expert_2);
    *(lists_1.pairs_0 + (expert_2 * lists_1.capacity_0 + place_0)) = pair_0;
    int _S32 = place_0 % args_2->tile_tokens_0;
    if(_S32 == int(0))
    {
        int _S33 = count_in_0(lists_1.counts_0 + lists_1.experts_0);
        *(lists_1.tiles_0 + _S33) = ExpertTile_x24init_0(expert_2, place_0);
    }
    if(place_0 == int(0))
    {
        int _S34 = count_in_0(args_2->experts_read_0);
    }
    return;
}
[[kernel]] void main_0(uint3 sv_groupthreadid_0 [[thread_position_in_threadgroup]], uint3 block_0 [[threadgroup_position_in_grid]], uint _builtinWaveLaneIndex_0 [[thread_index_in_simdgroup]], uint _builtinWaveLaneCount_0 [[threads_per_simdgroup]], Constants_0 constant* constants_1 [[buffer(0)]])
{
    float chosen_total_0;
    thread KernelContext_0 kernelContext_7;
    (&kernelContext_7)->constants_0 = constants_1;
    threadgroup array<float, int(64)> of_subgroup_1;
    (&kernelContext_7)->of_subgroup_0 = &of_subgroup_1;
    threadgroup array<float, int(1024)> merits_1;
    (&kernelContext_7)->merits_0 = &merits_1;
    threadgroup array<float, int(64)> group_merits_1;
    (&kernelContext_7)->group_merits_0 = &group_merits_1;
    uint sv_groupindex_0 = (sv_groupthreadid_0[int(2)] + sv_groupthreadid_0[int(1)]) * 64U + sv_groupthreadid_0[int(0)];
    int3 block_1 = int3(block_0);
    (&kernelContext_7)->_S1 = _builtinWaveLaneIndex_0;
    (&kernelContext_7)->_S2 = _builtinWaveLaneCount_0;
    RouteArgs_0 device* args_3 = (RouteArgs_0 device*)constants_1->arguments_0;
    int _S35 = block_1.x;
    if(_S35 >= (args_3->batch_0->count_2))
    {
        return;
    }
    Team_0 team_1 = Team_x24init_0(sv_groupindex_0, int(64));
    int _S36 = (&args_3->lists_0)->experts_0;
    thread Rows_0 _S37 = args_3->router_0;
    float device* _S38 = row_of_0(&_S37, _S35);
    thread float2 softmax_1 = float2(-3.00000000549775576e+38f, 0.0f);
    int e_3 = sv_groupindex_0;
    for(;;)
    {
        if(e_3 < _S36)
        {
        }
        else
        {
            break;
        }
        softmax_1.x = max(softmax_1.x, *(_S38 + e_3));
        e_3 = e_3 + int(64);
    }
    float _S39 = softmax_1.x;
    thread Team_0 _S40 = team_1;
    float _S41 = Team_largest_0(&_S40, _S39, &kernelContext_7);
    softmax_1.x = _S41;
    e_3 = sv_groupindex_0;
    for(;;)
    {
        if(e_3 < _S36)
        {
        }
        else
        {
            break;
        }
        softmax_1.y = softmax_1.y + exp(*(_S38 + e_3) - softmax_1.x);
        e_3 = e_3 + int(64);
    }
    float _S42 = softmax_1.y;
    thread Team_0 _S43 = team_1;
    float _S44 = Team_sum_0(&_S43, _S42, &kernelContext_7);
    softmax_1.y = _S44;
    e_3 = sv_groupindex_0;
    for(;;)
    {
        if(e_3 < _S36)
        {
        }
        else
        {
            break;
        }
        if(args_3->chooses_by_logits_0)
        {
            chosen_total_0 = *(_S38 + e_3);
        }
        else
        {
            float _S45 = score_of_0(args_3, *(_S38 + e_3), softmax_1);
            chosen_total_0 = _S45;
        }
        float _S46 = or_else_0(args_3->choice_bias_0, e_3, 0.0f, &kernelContext_7);
        float merit_0 = chosen_total_0 + _S46;
        float _S47;
        if(is_finite_0(merit_0))
        {
            _S47 = clamp(merit_0, -1.50000000274887788e+38f, 1.50000000274887788e+38f);
        }
        else
        {
            _S47 = -1.50000000274887788e+38f;
        }
        (*(&kernelContext_7)->merits_0)[e_3] = _S47;
        e_3 = e_3 + int(64);
    }
    if((args_3->chosen_groups_0) < (args_3->groups_0))
    {
        keep_best_groups_0(args_3, sv_groupindex_0, &kernelContext_7);
    }
    float device* _S48 = args_3->weights_0 + _S35 * args_3->chosen_0;
    int choice_0 = int(0);
    chosen_total_0 = 0.0f;
    for(;;)
    {
        if(choice_0 < (args_3->chosen_0))
        {
        }
        else
        {
            break;
        }
        thread Team_0 _S49 = team_1;
        int _S50 = best_of_0(_S36, &_S49, &kernelContext_7);
        float score_0 = score_of_0(args_3, *(_S38 + _S50), softmax_1);
        float chosen_total_1 = chosen_total_0 + score_0;
        if(sv_groupindex_0 == (_S50 % int(64)))
        {
            (*(&kernelContext_7)->merits_0)[_S50] = -3.00000000549775576e+38f;
        }
        if(sv_groupindex_0 == (choice_0 % int(64)))
        {
            *(_S48 + choice_0) = score_0;
            enlist_0(args_3, _S50, _S35 * args_3->chosen_0 + choice_0);
        }
        choice_0 = choice_0 + int(1);
        chosen_total_0 = chosen_total_1;
    }
    float _S51 = args_3->scale_0;
    if(args_3->renormalize_0)
    {
        chosen_total_0 = max(chosen_total_0, args_3->least_total_0);
    }
    else
    {
        chosen_total_0 = 1.0f;
    }
    float _S52 = _S51 / chosen_total_0;
    choice_0 = sv_groupindex_0;
    for(;;)
    {
        if(choice_0 < (args_3->chosen_0))
        {
        }
        else
        {
            break;
        }
        float device* _S53 = _S48 + choice_0;
        *_S53 = *_S53 * _S52;
        choice_0 = choice_0 + int(64);
    }
    return;
}
